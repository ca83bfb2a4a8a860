"""All that a plugin may import, besides `mpflow.protocols`, `mpflow.data` and the training loop."""

from mpflow.errors import MpflowError, require
from mpflow.numerics import flow
from mpflow.numerics.cg import conjugate_gradients, damped_least_squares, inner
from mpflow.numerics.device import batch_pixels, choose_device, network_dtype, network_precision
from mpflow.numerics.fourier import centring_ramps, fft, ifft, k_squared, outermost, rayleigh_noise
from mpflow.numerics.masks import eroded, masked_mean
from mpflow.numerics.nmi import hard_bins, nmi, pairwise_nmi, soft_bins
from mpflow.numerics.random import replayable, seeded_layers, white_noise
from mpflow.recipe import component
from mpflow.scans.atomic import check_outputs
from mpflow.scans.contrasts import ANY, by_contrast, contrast_name
from mpflow.scans.geometry import central, middle, regrid
from mpflow.scans.intensity import TISSUE, intensity_scale, spread_over
from mpflow.scans.levels import Levels, image_levels
from mpflow.scans.limits import check_size
from mpflow.scans.noise import dct_matrix, image_noise
from mpflow.scans.resample import carry_mask, coarsened, widths_along
from mpflow.scans.sharpness import SHARPER
from mpflow.scans.types import Image, KSpace, Scan, Shape, Stacks
from mpflow.scans.zero_filling import acquired_shares
from mpflow.solver.air import boxes_around, signal_cells
from mpflow.solver.operators import NOISE_FLOOR, linear_estimate, measure, seen_through
from mpflow.solver.planes import Plane, SliceOperator
from mpflow.solver.sampling import advance
from mpflow.solver.windows import Box
from mpflow.text import sizes_text
from mpflow.weights import SHIPPED, WeightsFile, find_weights
