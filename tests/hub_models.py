"""A script as an ML engineer writes it, with a pretrained model, for `unfuse audit`.

    python tests/hub_models.py MODEL [--bf16] [--layers N] [--plant forward|backward]

`--plant` makes one kernel of one layer 1% too large, and prints that layer's path.
"""

import argparse

import torch
import transformers
from torch._inductor import config

TEXT = "A compiler may fuse these ops, and must then give what they give one by one."


def gpt2(layers):
    name = "distilbert/distilgpt2"
    more = {"n_layer": layers} if layers else {}
    model = transformers.AutoModelForCausalLM.from_pretrained(name, **more).train()
    tokens = transformers.AutoTokenizer.from_pretrained(name)([TEXT] * 2, return_tensors="pt")
    inputs = {"input_ids": tokens.input_ids, "labels": tokens.input_ids, "use_cache": False}
    return model, inputs, lambda out: out.loss, "h.1.mlp"


def bert(layers):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    more = {"num_hidden_layers": layers} if layers else {}
    model = transformers.BertModel.from_pretrained(name, **more).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    inputs = dict(tokenizer([TEXT, "Short."], padding=True, return_tensors="pt"))
    return model, inputs, lambda out: out.last_hidden_state.float().sin().mean(), "layer.1."


def resnet(_):
    model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    inputs = {"pixel_values": torch.randn(2, 3, 64, 64), "labels": torch.tensor([3, 7])}
    return model, inputs, lambda out: out.loss, "stages.1.layers.1."


def plant(direction, layer):
    """Into the first activation function of that layer, or into its derivative."""
    key = "nn_module_stack" if direction == "forward" else "fwd_nn_module_stack"

    def path_of(node):
        stack = node.meta.get(key)
        path = list(stack.values())[-1][0] if stack else ""
        return path.replace("._modules['", ".").replace("']", "").replace("[", ".").replace("]", "")

    def scale(graph):
        is_backward = any(node.name.startswith("tangents") for node in graph.nodes)
        nodes = [x for x in graph.nodes if layer in path_of(x) and "act" in path_of(x)]
        nodes = [x for x in nodes if x.op == "call_function" and x.meta["val"].is_floating_point()]
        if is_backward != (direction == "backward") or not nodes:
            return
        node = [x for x in nodes if path_of(x) == path_of(nodes[0])][-1]
        with graph.inserting_before(node):
            right = graph.node_copy(node)
        node.target, node.args, node.kwargs = torch.ops.aten.mul.Tensor, (right, 1.01), {}
        print("planted in", layer)

    config.post_grad_custom_post_pass = scale


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("model", choices=["gpt2", "bert", "resnet"])
    parser.add_argument("--bf16", action="store_true")
    parser.add_argument("--layers", type=int)
    parser.add_argument("--plant", choices=["forward", "backward"])
    options = parser.parse_args()
    torch.manual_seed(0)
    model, inputs, loss_of, layer = globals()[options.model](options.layers)
    if options.plant:
        plant(options.plant, layer)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    compiled = torch.compile(model)
    for _ in range(2):
        with torch.autocast("cpu", torch.bfloat16, options.bf16):
            loss = loss_of(compiled(**inputs))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print("loss", loss.item())


main()
