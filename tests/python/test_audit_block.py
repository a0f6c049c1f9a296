"""`with unfuse.audit()`. Backends stand in for a compiler, so that most need no C++."""

import pytest
import torch
import unfuse
from torch import nn
from torch._inductor import config


def model_of(depth):
    torch.manual_seed(0)
    blocks = [nn.Sequential(nn.Linear(24, 24), nn.Tanh(), nn.LayerNorm(24)) for _ in range(depth)]
    return nn.Sequential(*blocks)


def audited(function, *args, calls=1, **options):
    with unfuse.audit(quiet=True) as audit:
        compiled = torch.compile(function, **options)
        for _ in range(calls):
            compiled(*args)
    return audit


def scaling_tanh(number):
    def backend(module, _):
        node = [x for x in module.graph.nodes if x.target is torch.tanh][number]
        node.target = lambda x: 1.01 * torch.tanh(x)
        return torch.fx.Interpreter(module).run

    return backend


def test_the_script_gets_what_it_would_without_an_audit():
    def train():
        model, log, x = (
            model_of(2).append(nn.Dropout()).append(nn.BatchNorm1d(24)),
            [],
            torch.randn(4, 24),
        )

        @torch.compile(backend="aot_eager")
        def step(x):
            log.append(1)
            return model(x.mul_(2)).sin().sum()

        for _ in range(3):
            step(x).backward()
        return x, torch.rand(1), torch.tensor(log), model[0][0].weight.grad, model[-1].running_mean

    with unfuse.audit(quiet=True) as audit:
        seen = train()
    assert all(map(torch.equal, seen, train()))
    assert audit.result.ok, audit
    assert sum("backward" in each.call for each in audit.results) >= 1


def test_a_users_backend_is_narrowed_to_its_layer():
    result = audited(model_of(20), torch.randn(4, 24), backend=scaling_tanh(7)).result
    assert (result.verdict, result.module, result.origin) == ("miscompile", "7.1", "tanh")


@pytest.mark.parametrize("is_backward", [False, True])
def test_a_kernel_that_is_one_percent_off_names_its_layer(is_backward):
    def plant(graph):
        if is_backward == any(x.name.startswith("tangents") for x in graph.nodes):
            node = graph.find_nodes(
                op="call_function",
                target=torch.ops.aten.mm.default if is_backward else torch.ops.aten.tanh.default,
            )[1]
            with graph.inserting_before(node):
                right = graph.node_copy(node)
            node.target, node.args = torch.ops.aten.mul.Tensor, (right, 1.01)

    model = nn.Sequential(
        nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 32)
    )
    with config.patch(post_grad_custom_post_pass=plant), unfuse.audit(quiet=True) as audit:
        with torch.autocast("cpu"):
            y = torch.compile(model)(torch.randn(16, 32))
        y.float().square().sum().backward()
    result = audit.result
    assert (result.verdict, result.module) == ("miscompile", "4" if is_backward else "3"), audit
    assert ("backward" in result.call) == is_backward


def test_eager_gets_the_random_numbers_that_inductor_drew():
    with unfuse.audit(quiet=True) as audit:
        x = torch.randn(8, 32, requires_grad=True)
        torch.compile(lambda x: nn.functional.dropout(x.sin(), 0.3) + torch.rand_like(x))(
            x
        ).sum().backward()
    assert audit.result.ok, audit
    assert len(audit.results) == 2


def never_adding(module, _):
    for node in module.graph.find_nodes(op="call_function", target=torch._foreach_addcdiv_):
        node.target = lambda *_: None
    return torch.fx.Interpreter(module).run


def test_a_compiled_optimizer_steps_once_and_is_cleared():
    def trained(compile_step):
        torch.manual_seed(0)
        model = nn.Linear(
            1100, 1000
        )  # too large for its weights to be copied as a matter of course
        optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
        model(torch.randn(2, 1100)).square().sum().backward()
        compile_step(optimizer.step)()
        return model.weight

    with unfuse.audit(quiet=True) as audit:
        weight = trained(torch.compile)
    assert audit.result.ok, audit
    torch.testing.assert_close(weight, trained(lambda step: step))
    with unfuse.audit(quiet=True) as audit:
        trained(torch.compile(backend=never_adding))
    assert not audit.result.ok
    assert "after the call" in audit.result.title


def test_a_stale_guard_is_dynamos_fault():
    scale = [2.0]
    options = {"guard_filter_fn": lambda guards: [False] * len(guards)}
    with unfuse.audit(quiet=True) as audit:
        compiled = torch.compile(lambda x: x * scale[0], backend="eager", options=options)
        compiled(torch.ones(3))
        scale[0] = 3.0
        compiled(torch.ones(3))
    assert audit.result.verdict == "miscompile"
    assert "guards" in audit.result.cause


def test_a_call_that_turns_non_finite_is_judged_when_others_are_not(monkeypatch):
    monkeypatch.setattr("unfuse_worker.audit.session.Audit.can_afford_a_repeat", lambda _: False)
    with torch.no_grad(), unfuse.audit(quiet=True) as audit:
        compiled = torch.compile(
            lambda x: x.abs(), backend=lambda *_: lambda x: (x.square().sqrt(),)
        )
        for value in (1.0, 2.0, 3.0, 1e30):
            compiled(torch.full((2,), value))
    assert [each.call.rpartition(" ")[2] for each in audit.results] == ["1", "4"]
    assert audit.result.verdict == "miscompile"


def test_a_function_that_writes_a_file_is_run_once_and_is_incomplete(tmp_path):
    def logs(x):
        with open(tmp_path / "log", "a") as file:
            file.write("once")
        return x + 1

    assert audited(logs, torch.ones(2), backend="eager").result.verdict == "incomplete"
    assert (tmp_path / "log").read_text() == "once"


def test_state_that_cannot_be_copied_is_incomplete_with_the_reason():
    class Tagged(torch.Tensor):
        pass

    result = audited(lambda x: x + 1, torch.ones(2).as_subclass(Tagged), backend="eager").result
    assert result.verdict == "incomplete"
    assert "Tagged cannot be copied" in result.unchecked[0]


def test_a_block_that_compiles_nothing_is_not_cleared():
    with unfuse.audit(quiet=True) as audit:
        torch.ones(2).sin()
    assert not audit.result.ok
