"""Hand-made image features. Each function takes one image (H, W) or a batch (N, H, W)."""

from features.glcm import glcm_matrix, glcm_offsets
from features.haralick import glcm_feature_names, glcm_features
from features.hog import hog_descriptor
from features.lbp import lbp_codes, lbp_histogram

__all__ = [
    "glcm_feature_names",
    "glcm_features",
    "glcm_matrix",
    "glcm_offsets",
    "hog_descriptor",
    "lbp_codes",
    "lbp_histogram",
]
