"""A model of how a picture changes, where a decoder models the picture itself."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, unfold

_LEAST_CHANGE = 0.3  # of the mean one. A pair that hardly differs shows mostly noise
_ROUNDS, _RIDGE = 20, 1e-7


class TransportOperators(nn.Module):
    """Linear operators, each for one way of changing: Lie generators (Rao and Ruderman, 1999).

    Each is a 3x3 filter of all channels, whose weights vary linearly across the picture. That
    covers small changes of exposure, colour, focus, position, size and tilt. It is applied to the
    pair's own pictures, so it keeps the fine detail that a decoder cannot draw.
    """

    def __init__(self, channels: int, count: int) -> None:
        super().__init__()
        self.filters = nn.Parameter(torch.zeros(count, 3 * channels, 9 * channels + 1))

    def forward(self, x: Tensor, moves: Tensor) -> Tensor:
        """Gives the change of (B, C, H, W) pictures that move so far, (B, count), along each."""
        filtered = torch.tensordot(moves, self.filters, 1) @ _patches(x)
        return (filtered.unflatten(1, (3, -1)) * _places(x)).sum(1).view(x.shape)

    def left(self, x: Tensor, code: Tensor) -> Tensor:
        """Gives (B,) the squared differences that are left, from B pairs' 2B pictures and codes.

        The first dimensions of the code say where each picture lies along the operators.
        """
        (first, second), moves = x.chunk(2), torch.sub(*code[:, : len(self.filters)].chunk(2))
        return (first - second - self((first + second) / 2, moves)).square().flatten(1).sum(1)

    def least_left(self, x: Tensor) -> Tensor:
        """Gives (B,) what would be `left` if each pair moved as suits it best."""
        first, second = x.chunk(2)
        units = torch.eye(len(self.filters)).to(x)
        each = (self((first + second) / 2, unit.expand(len(first), -1)) for unit in units)
        ways, change = torch.stack([*each], 1).flatten(2), (first - second).flatten(1)[..., None]
        moves = _solved(ways @ ways.mT, ways @ change)
        return (change - ways.mT @ moves).square().sum((1, 2))

    def missed(self, x: Tensor, code: Tensor) -> Tensor:
        """Gives the share that is `left`, where a small change counts nearly as a large one."""
        return _weights(x) @ self.left(x, code)

    @torch.no_grad()
    def fit(self, x: Tensor) -> float:
        """Fits the operators to B pairs, and gives the share of the differences that they explain.

        This is alternating least squares, in which each pair may move as suits it best.
        """
        first, second = (x := x.cpu().double()).chunk(2)
        middle, change, moments, places = (first + second) / 2, first - second, [], _places(x)
        for picture, wanted, weight in zip(middle, change.flatten(2), _weights(x), strict=True):
            terms = (places * _patches(picture[None])).flatten(0, 1)
            moments.append((weight * terms @ terms.T, weight * terms @ wanted.T))
        grams, products = map(torch.stack, zip(*moments, strict=True))
        starts = torch.linalg.svd(products.flatten(1), full_matrices=False).U
        moves = starts[:, torch.arange(len(self.filters)) % starts.shape[1]]
        for _ in range(_ROUNDS):
            gram = torch.einsum("pij,pfg->ifjg", moves[..., None] * moves[:, None], grams)
            wanted = torch.einsum("pi,pfc->ifc", moves, products)
            filters = _solved(gram.flatten(2).flatten(0, 1), wanted.flatten(0, 1)).view_as(wanted)
            gram = torch.einsum("pfg,ijfg->pij", grams, filters[:, None] @ filters.mT)
            wanted = torch.einsum("pfc,ifc->pi", products, filters)
            moves = _solved(gram, wanted[..., None])[..., 0]
        scaled = filters * moves.square().mean(0).sqrt()[:, None, None]  # for moves of about 1
        self.filters.copy_(scaled.unflatten(1, (3, -1)).mT.flatten(1, 2))
        return float((moves * wanted).sum())


def _solved(gram: Tensor, wanted: Tensor) -> Tensor:
    ridge = _RIDGE * gram.diagonal(0, -2, -1).mean() + 1e-30
    return torch.linalg.solve(gram + ridge * torch.eye(gram.shape[-1]).to(gram), wanted)


def _weights(x: Tensor) -> Tensor:
    """Gives (B,) weights by which the squared differences of B pairs sum to 1."""
    squares = torch.sub(*x.chunk(2)).square().flatten(1).sum(1)
    weights = 1 / (squares + _LEAST_CHANGE * squares.mean() + 1e-6)
    return weights / (weights @ squares).clamp_min(1)


def _patches(x: Tensor) -> Tensor:
    """Gives (B, 9 C + 1, pixels) each pixel's neighbourhood, and a constant."""
    return pad(unfold(pad(x, (1, 1, 1, 1), "replicate"), 3), (0, 0, 0, 1), value=1)


def _places(x: Tensor) -> Tensor:
    """Gives (3, 1, pixels) a constant, and the row and column with a variance of about 1."""
    axes = (
        torch.linspace(-(3**0.5), 3**0.5, n, dtype=x.dtype, device=x.device) for n in x.shape[2:]
    )
    down, across = torch.cartesian_prod(*axes).T
    return torch.stack([torch.ones_like(down), down, across])[:, None]
