"""DanceGRPO's sampling step and loss (arXiv 2505.07818) in PyTorch, on diffusers' pipeline."""

import copy

import torch
from diffusers import FluxPipeline
from safetensors.torch import load_file


def load_pipeline(folder):
    pipeline = FluxPipeline.from_pretrained(folder)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def read_dump(folder, number):
    return load_file(folder / f"flow-{number}.safetensors")


def schedule(steps, shift):
    even = torch.linspace(1, 0, steps + 1, dtype=torch.float64)
    return shift * even / (1 + (shift - 1) * even)


class Flow:
    """A copy of the pipeline's transformer, for images of one size. Latents are rows."""

    def __init__(self, pipeline, keys, guidance):
        self.pipeline = pipeline
        self.model = copy.deepcopy(pipeline.transformer)
        self.length = keys["max_length"]
        self.guidance = guidance
        side = 2 * pipeline.vae_scale_factor
        self.patch_ids = FluxPipeline._prepare_latent_image_ids(
            1, keys["height"] // side, keys["width"] // side, "cpu", torch.float32
        )

    def velocity(self, prompts, latents, times):
        with torch.no_grad():
            text, pooled, text_ids = self.pipeline.encode_prompt(
                prompts, max_sequence_length=self.length
            )
        output = self.model(
            hidden_states=latents.float().unflatten(1, (len(self.patch_ids), -1)),
            encoder_hidden_states=text,
            pooled_projections=pooled,
            timestep=times.float(),
            guidance=torch.full((len(prompts),), self.guidance),
            img_ids=self.patch_ids,
            txt_ids=text_ids,
        )
        return output.sample.flatten(1)

    def gaussian(self, prompts, latents, now, then, eta):
        """Of the latents at time `then`, given those at `now`."""
        velocity = self.velocity(prompts, latents, now).double()
        now, change = now[:, None], (then - now)[:, None]
        image = latents - now * velocity
        score = -(latents - (1 - now) * image) / now**2
        mean = latents + change * (velocity - eta**2 / 2 * score)
        return torch.distributions.Normal(mean, eta * (-change).sqrt())


class Actions:
    """Some steps of the paths in a dump: `chosen` is a mask over [paths, steps]."""

    def __init__(self, dump, prompts, chosen, keys):
        path, step = chosen.nonzero(as_tuple=True)
        times = schedule(keys["sampling_steps"], keys["time_shift"])
        latents = dump["latents"].double()
        self.state = ([prompts[i] for i in path], latents[path, step], times[step], times[step + 1])
        self.taken = latents[path, step + 1]
        self.eta = keys["eta"]

    def gaussian(self, flow):
        return flow.gaussian(*self.state, self.eta)

    def log_probabilities(self, gaussian):
        return gaussian.log_prob(self.taken).mean(1)


def clipped_loss(ratios, advantages, clip):
    """The mean loss, and the share of actions that were clipped."""
    plain = -advantages * ratios
    clipped = -advantages * ratios.clamp(1 - clip, 1 + clip)
    return torch.maximum(plain, clipped).mean(), (clipped > plain).double().mean()
