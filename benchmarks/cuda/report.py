#!/usr/bin/env python3
"""Reads cuda_benchmark's lines from a file, times the same cases in PyTorch, and prints a Markdown table.

Without a PyTorch that sees the GPU, its columns stay empty and its targets are not judged.
"""

import json
import statistics
import sys

try:
    import torch
except ImportError:
    torch = None


def softmax(x):
    return torch.softmax(x, -1)


def biased_softmax(x, bias1, bias2):
    return torch.softmax((x + bias1).add_(bias2), -1)


def softmax_grad(probs, grad_output, values):
    return torch._softmax_backward_data(grad_output @ values.mT, probs, -1, probs.dtype)


def complex_mul(u, v):
    return u * v


def planar_mul(ur, ui, vr, vi):
    return (ur * vr).addcmul_(ui, vi, value=-1), (ur * vi).addcmul_(ui, vr)


def planar_mul_grad(gwr, gwi, ur, ui, vr, vi):
    def times_conjugate(re, im):
        return (gwr * re).addcmul_(gwi, im), (gwi * re).addcmul_(gwr, im, value=-1)

    return *times_conjugate(vr, vi), *times_conjugate(ur, ui)


def formula_and_shapes(case):
    shape = case["shape"]
    if case["work"] == "biased_softmax":
        batch, heads, queries, keys = shape
        return biased_softmax, [shape, [batch, 1, 1, keys], [1, heads, queries, keys]]
    if case["work"] == "softmax_grad":
        *heads, queries, keys = shape
        return softmax_grad, [shape, [*heads, queries, case["depth"]], [*heads, keys, case["depth"]]]
    formula = {f.__name__: f for f in (softmax, complex_mul, planar_mul, planar_mul_grad)}[case["work"]]
    return formula, [shape] * formula.__code__.co_argcount


def microseconds(formula, inputs, calls=10):
    """As in benchmark.cu. Outputs come from PyTorch's cache after the first."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    batches = []
    while len(batches) < 15 and sum(batches) * calls < 50_000:
        formula(*inputs)
        start.record()
        for _ in range(calls):
            formula(*inputs)
        end.record()
        end.synchronize()
        batches.append(start.elapsed_time(end) * 1000 / calls)
    return statistics.median(batches)


def time_pytorch(case):
    formula, shapes = formula_and_shapes(case)
    inputs = [torch.randn(shape, dtype=getattr(torch, case["type"]), device="cuda") for shape in shapes]
    case["eager"] = microseconds(formula, inputs)
    torch.compiler.reset()  # Otherwise it falls back to eager after eight shapes.
    try:
        case["compiled"] = microseconds(torch.compile(formula, dynamic=False, fullgraph=True), inputs)
    except Exception as error:
        print(f"torch.compile failed on {case['work']}: {error}", file=sys.stderr)


def missed_targets(case):
    ours = case["cannpp"]
    if case["bytes"] < 64 << 20:  # The targets are for data beyond the L2 cache.
        return
    if case["depth"] <= 64 and case["copy"] / ours < (0.70 if case["work"] == "softmax_grad" else 0.85):
        yield "bandwidth"
    if case["work"] in ("biased_softmax", "softmax_grad") and case.get("eager", 2 * ours) < 2 * ours:
        yield "2× eager"
    if case.get("compiled", ours) < ours:
        yield "torch.compile"


def row(case):
    ours = case["cannpp"]
    shape = str(case["shape"]) + (f", D = {case['depth']}" if case["depth"] else "")
    ratios = [f"{case[peer] / ours:.2f}" if case.get(peer) else "" for peer in ("nvidia", "eager", "compiled")]
    return [case["work"], case["type"], shape, f"{ours:.1f}", f"{case['bytes'] / ours / 1000:.0f}",
            f"{case['copy'] / ours:.0%}", *ratios, ", ".join(missed_targets(case))]


def print_row(cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def main(path):
    has_pytorch = torch is not None and torch.cuda.is_available()
    print(f"PyTorch {torch.__version__}." if has_pytorch else "No PyTorch with CUDA was found.",
          "A ratio is the peer's time over ours.\n")
    titles = ["Work", "Type", "Shape", "µs", "GB/s", "Of a copy", "cuDNN, cuBLAS", "Eager", "torch.compile",
              "Targets missed"]
    print_row(titles)
    print_row(["---"] * len(titles))
    with open(path) as lines:
        for case in map(json.loads, lines):
            if has_pytorch:
                time_pytorch(case)
            print_row(row(case))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: report.py <file with the output of cuda_benchmark>")
    main(sys.argv[1])
