"""Train a network of your own on Coil2Coil pairs: python own_network.py RAW_FILE [STEPS]"""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, RandomSampler

import coil2coil

scan = coil2coil.Scan.open(sys.argv[1])  # or Scan.from_images(coil_images, axes="slice,coil,x,y")
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 1000
torch.manual_seed(0)
data = coil2coil.PairDataset(scan, method="c2c", patch=32)
loader = DataLoader(data, batch_size=4, sampler=RandomSampler(data, num_samples=4 * steps))

network = nn.Sequential(nn.Conv2d(1, 16, 5, padding=2), nn.ReLU(), nn.Conv2d(16, 1, 5, padding=2))
optimiser = torch.optim.Adam(network.parameters(), lr=3e-3)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
for noisy, label, weight in loader:
    loss = (weight * (noisy + network(noisy) - label) ** 2).mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    schedule.step()

slices = torch.from_numpy(coil2coil.reconstruct(scan)).permute(2, 0, 1)[:, None]
denoised = slices + data.scales[0] * network(slices / data.scales[0]).detach()
print(f"Removed noise with a standard deviation of {(slices - denoised).std():.3g}")
