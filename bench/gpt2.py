"""The time for each token that GPT-2 generates through irkit.jit, over that through jax.jit."""

import argparse
import itertools
import runpy
import statistics
import sys
import time
from pathlib import Path

import jax

import irkit

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples/gpt2.py"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=EXAMPLE["MODEL"])
    parser.add_argument("--tokens", type=int, default=40, help="in each round")
    parser.add_argument("--length", type=int, default=256, help="of the KV cache")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--at-most", type=float, default=float("inf"), metavar="RATIO", help="of the medians")
    args = parser.parse_args()

    config, weights, tokenizer = EXAMPLE["load"](args.model)
    prompt = tokenizer.encode("The compiler said").ids
    if not 2 <= args.tokens <= args.length - len(prompt) or args.rounds < 1:
        parser.error("it needs a round, and two or more tokens that fit in the cache")
    generators = {backend: EXAMPLE["Generator"](backend, config, weights) for backend in (irkit, jax)}
    times, texts = {irkit: [], jax: []}, set()
    for _, (backend, generator) in itertools.product(range(args.rounds), generators.items()):
        stamped = [(token, time.perf_counter()) for token in generator.generate(prompt, args.tokens, args.length)]
        tokens, stamps = zip(*stamped, strict=True)
        times[backend] += [end - start for start, end in itertools.pairwise(stamps)]
        texts.add(tokens)
    if len(texts) > 1:
        sys.exit("irkit and XLA generate different tokens")
    for name, summary in (("fastest", min), ("median", statistics.median)):
        ours, theirs = summary(times[irkit]), summary(times[jax])
        print(f"{name:8} irkit {ours * 1e3:6.2f} ms   XLA {theirs * 1e3:6.2f} ms   ratio {ours / theirs:.2f}")
    return int(ours / theirs > args.at_most)


if __name__ == "__main__":
    sys.exit(main())
