"""Whole networks, one to a file. Each returns raw scores: the loss applies the sigmoid or softmax."""

from scratchnet.models.capsnet import CapsNet
from scratchnet.models.isolated_cnn import IsolatedCNN
from scratchnet.models.unet import UNet
from scratchnet.models.vgg import VGG16, imagenet_input

__all__ = ["VGG16", "CapsNet", "IsolatedCNN", "UNet", "imagenet_input"]
