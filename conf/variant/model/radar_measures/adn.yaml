# @package _global_
weights: adn
