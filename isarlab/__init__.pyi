from . import interop as interop
from .analysis.diagnostics import held_out_error_db as held_out_error_db
from .analysis.intervals import sharpest_interval as sharpest_interval
from .analysis.scatterers import calibrate as calibrate
from .analysis.scatterers import echo_of as echo_of
from .analysis.scatterers import find_scatterers as find_scatterers
from .data.samples import Batch as Batch
from .errors import InputError as InputError
from .factory import build_model as build_model
from .imaging import Result as Result
from .imaging import reconstruct as reconstruct
from .io.echoes import read_echo as read_echo
from .io.formats.binary import Binary as Binary
from .io.weights import load_model as load_model
from .models.estimate import Estimate as Estimate
from .models.registry import register_denoiser as register_denoiser
from .models.registry import register_loss as register_loss
from .models.registry import register_metric as register_metric
from .models.registry import register_model as register_model
from .physics.aperture import Aperture as Aperture
from .physics.operator import Operator as Operator
from .physics.radar import Radar as Radar
from .preprocessing.recording_loader import read_recording as read_recording
from .training.selfsupervised import finetune as finetune

__version__: str
