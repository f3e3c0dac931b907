"""Generates text with GPT-2 on IREE: one compiled step, called for each token, with the KV cache donated.

pip install 'irkit[examples]'
python examples/gpt2.py "The compiler said" --tokens 30 --check
"""

import argparse
import json
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import irkit

MODEL = "distilbert/distilgpt2"


def load(model=MODEL):
    """The configuration, weights and tokenizer of a folder, or of a model on Hugging Face."""

    def file(name):
        if Path(model).is_dir():
            return str(Path(model, name))
        from huggingface_hub import hf_hub_download

        return hf_hub_download(model, name)

    config = json.loads(Path(file("config.json")).read_text())
    stored = {name.removeprefix("transformer."): array for name, array in load_file(file("model.safetensors")).items()}
    # The file also holds each layer's causal mask, which is not a weight.
    weights = {name: array for name, array in stored.items() if not name.endswith((".attn.bias", ".masked_bias"))}
    return config, weights, Tokenizer.from_file(file("tokenizer.json")).compile()


def step(weights, cache, token, position):
    """Reads one token. Returns the likeliest next one, and the cache with this position filled in."""

    def norm(name, x):
        centred = x - x.mean()
        return centred * jax.lax.rsqrt((centred**2).mean() + 1e-5) * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def linear(name, x):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][token] + weights["wpe.weight"][position]
    updated = []
    for layer, (keys, values) in enumerate(cache):
        length, heads, width = keys.shape
        query, key, value = linear(f"h.{layer}.attn.c_attn", norm(f"h.{layer}.ln_1", x)).reshape(3, heads, width)
        keys = jax.lax.dynamic_update_index_in_dim(keys, key, position, 0)
        values = jax.lax.dynamic_update_index_in_dim(values, value, position, 0)
        updated.append((keys, values))

        scores = jnp.einsum("hd,thd->ht", query, keys) / width**0.5
        attention = jax.nn.softmax(jnp.where(jnp.arange(length) <= position, scores, -jnp.inf))
        x += linear(f"h.{layer}.attn.c_proj", jnp.einsum("ht,thd->hd", attention, values).ravel())
        hidden = jax.nn.gelu(linear(f"h.{layer}.mlp.c_fc", norm(f"h.{layer}.ln_2", x)))
        x += linear(f"h.{layer}.mlp.c_proj", hidden)
    return jnp.argmax(weights["wte.weight"] @ norm("ln_f", x)), updated


class Generator:
    """`backend` is the module `irkit` or `jax`: they have the same `jit` and `device_put`."""

    def __init__(self, backend, config, weights):
        self.backend, self.config = backend, config
        self.weights = backend.device_put(weights)
        self.step = backend.jit(step, donate_argnames="cache")

    def generate(self, prompt, count, length=None):
        """Yields `count` tokens that follow the prompt's, greedily. `length` is the room in the cache."""
        heads = self.config["n_head"]
        shape = (length or len(prompt) + count, heads, self.config["n_embd"] // heads)
        zeros = [(np.zeros(shape, np.float32), np.zeros(shape, np.float32)) for _ in range(self.config["n_layer"])]
        cache, token = self.backend.device_put(zeros), None
        for position in range(len(prompt) + count - 1):
            token = np.int32(prompt[position]) if position < len(prompt) else token
            token, cache = self.step(self.weights, cache, token, np.int32(position))
            if position >= len(prompt) - 1:
                yield int(token)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("prompt", nargs="?", default="The compiler said")
    parser.add_argument("--tokens", type=int, default=30, help="how many to generate")
    parser.add_argument("--model", default=MODEL, help="a folder, or a name on Hugging Face")
    parser.add_argument("--check", action="store_true", help="fail unless XLA generates the same tokens")
    args = parser.parse_args()

    config, weights, tokenizer = load(args.model)
    prompt = tokenizer.encode(args.prompt).ids or [config["bos_token_id"]]
    if not 0 < args.tokens <= config["n_positions"] - len(prompt):
        parser.error(f"--tokens must be from 1 to {config['n_positions'] - len(prompt)} after this prompt")
    tokens = list(Generator(irkit, config, weights).generate(prompt, args.tokens))
    print(args.prompt + tokenizer.decode(tokens))
    if args.check:
        if tokens != (theirs := list(Generator(jax, config, weights).generate(prompt, args.tokens))):
            sys.exit(f"XLA generates other tokens: {args.prompt}{tokenizer.decode(theirs)}")
        print(f"XLA generates the same {len(tokens)} tokens.")


if __name__ == "__main__":
    main()
