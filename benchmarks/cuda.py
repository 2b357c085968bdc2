"""On a GPU: products against cuBLAS, a UNet step against PyTorch (no TF32), features against the CPU."""

import functools

import numpy as np
import torch

import optim
from benchmarks import _cuda_features
from benchmarks._timing import close, race, wanted
from benchmarks.networks import unet_loss
from scratchnet import Tensor, models, nn, ops
from scratchnet.kernels import gpu, synchronize
from tests.oracles import torch_models, torch_ops

PRODUCTS = [(1024, 1024, 1024), (4096, 4096, 4096), (8192, 8192, 8192), (3000, 1500, 2500), (65536, 576, 64)]
UNETS = [
    (16, 128, (16, 32, 64, 128)),
    (16, 256, (32, 64, 128, 256, 512)),
    (8, 256, (64, 128, 256, 512, 1024)),
]


def finished(call, times=1):
    """Launches return at once, so the clock must wait for the GPU."""

    def call_and_wait():
        for _ in range(times):
            result = call()
        synchronize("cuda")
        return result

    return call_and_wait


def products():
    rng = np.random.default_rng(0)
    for m, k, n in PRODUCTS:
        if wanted(label := f"10 matrix products, {m}x{k} by {k}x{n}"):
            arrays = rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)
            ours = finished(functools.partial(Tensor.__matmul__, *[Tensor(x).to("cuda") for x in arrays]), 10)
            theirs = finished(functools.partial(torch.matmul, *[torch.tensor(x).cuda() for x in arrays]), 10)
            race(label, ours, {"cuBLAS": theirs}, lambda a, b: close(1e-4)(a.numpy(), b.cpu().numpy()))


def their_step(ours, widths, x, masks, memory_format):
    model = torch_models.twin_of(ours, torch_models.UNet(widths=widths)).to(
        "cuda", memory_format=memory_format
    )
    adam = torch.optim.Adam(model.parameters(), fused=True)

    def step():
        adam.zero_grad()
        images, truth = (
            torch.from_numpy(array).to("cuda", memory_format=memory_format) for array in (x, masks)
        )
        value = unet_loss(torch_ops, torch_ops, model(images), truth)
        value.backward()
        adam.step()
        return value.item()

    return step


def unet_steps(batch, size, widths):
    """Ours and PyTorch's, from equal weights. Each uploads its batch and reads back its loss."""
    model, x = models.UNet(widths=widths), np.random.default_rng(0).random((batch, 1, size, size), np.float32)
    masks = (x > 0.7).astype(np.float32)
    formats = {"PyTorch": torch.contiguous_format, "PyTorch, channels last": torch.channels_last}
    peers = {name: finished(their_step(model, widths, x, masks, form)) for name, form in formats.items()}
    adam, our_loss = optim.Adam(model.to("cuda").parameters()), functools.partial(unet_loss, nn, ops)
    return finished(functools.partial(nn.train_step, model, adam, our_loss, nn.Examples(x, masks))), peers


def unets():
    for batch, size, widths in UNETS:
        if wanted(label := f"UNet step, {batch} x {size} x {size}, widths {widths[0]} to {widths[-1]}"):
            race(label, *unet_steps(batch, size, widths), close(1e-4))


def run():
    print(f"  {gpu.backend().name}; PyTorch {torch.__version__}")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True  # lets cuDNN try its algorithms and keep the fastest
    products()
    unets()
    _cuda_features.run()
