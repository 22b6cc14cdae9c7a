"""Typed, immutable layer records: what `Model.layers` holds."""

from darknet2trt.layers.base import HeadLayer, Layer, Origin
from darknet2trt.layers.convolution import (
    BatchNorm,
    Connected,
    Convolutional,
    Deconvolutional,
    Implicit,
    Local,
)
from darknet2trt.layers.heads import Detection, GaussianYolo, Region, Yolo
from darknet2trt.layers.joins import Route, Sam, ScaleChannels, Shortcut
from darknet2trt.layers.pointwise import (
    Activation,
    Contrastive,
    Cost,
    Dropout,
    Empty,
    L2Norm,
    Normalization,
    Softmax,
)
from darknet2trt.layers.spatial import (
    AvgPool,
    Crop,
    DepthMaxPool,
    LocalAvgPool,
    MaxPool,
    Reorg,
    Reorg3d,
    Upsample,
)

__all__ = [
    "Activation",
    "AvgPool",
    "BatchNorm",
    "Connected",
    "Contrastive",
    "Convolutional",
    "Cost",
    "Crop",
    "Deconvolutional",
    "DepthMaxPool",
    "Detection",
    "Dropout",
    "Empty",
    "GaussianYolo",
    "HeadLayer",
    "Implicit",
    "L2Norm",
    "Layer",
    "Local",
    "LocalAvgPool",
    "MaxPool",
    "Normalization",
    "Origin",
    "Region",
    "Reorg",
    "Reorg3d",
    "Route",
    "Sam",
    "ScaleChannels",
    "Shortcut",
    "Softmax",
    "Upsample",
    "Yolo",
]
