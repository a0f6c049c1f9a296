"""Exports a pretrained model to ONNX: python tests/hub_onnx.py bert|resnet FILE."""

import sys

import torch
import transformers

name, path = sys.argv[1:]
if name == "bert":
    model = transformers.BertModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    inputs = dict.fromkeys(("input_ids", "attention_mask"), torch.ones(2, 9, dtype=torch.int64))
    inputs["attention_mask"] = inputs["attention_mask"].tril(5)
    axes = {0: "batch", 1: "sequence"}
else:
    model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    inputs, axes = {"pixel_values": torch.randn(1, 3, 128, 128)}, {0: "batch"}


class Positional(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = model

    def forward(self, *tensors):
        return self.model(**dict(zip(inputs, tensors, strict=True)))[0]


torch.onnx.export(
    Positional().eval(),
    tuple(inputs.values()),
    path,
    input_names=list(inputs),
    dynamic_axes=dict.fromkeys(inputs, axes),
    dynamo=False,
)
