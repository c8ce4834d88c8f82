"""Imaging methods. Importing this package registers the built-in ones."""

from isarlab.models import adn, adndeq  # noqa: F401
from isarlab.models.baselines import admmnet, adsrnet, dnadmmnet, pin, unet  # noqa: F401
from isarlab.models.bayesian import priornet, sbl  # noqa: F401
from isarlab.models.classical import admm, fista, iaa, omp, rd, reweighted, sl0  # noqa: F401
