"""A solid in a coloured room, with the factors of 3D Shapes. The pictures are drawn on demand."""

import math
from colorsys import hsv_to_rgb
from functools import cache
from typing import NamedTuple

import numpy as np

_HUES = 10
SIZES = {"floor_hue": _HUES, "wall_hue": _HUES, "object_hue": _HUES}
SIZES |= {"scale": 8, "shape": 4, "orientation": 15}
_SIDE, _RAYS = 64, 2  # pixels along a picture, and rays along a pixel
_COLOURS = np.array([hsv_to_rgb(hue / _HUES, 1, 1) for hue in range(_HUES)], np.float32)
_SKY = np.array([0.6, 0.88, 0.98], np.float32)

# Vectors are (3, ...): to the right, up, and away. The solid stands on the floor, at the origin.
_HALF_ROOM, _WALL_HEIGHT = 5.0, 2.9
_CAMERA_HEIGHT, _CAMERA_DISTANCE, _CAMERA_PITCH, _FOCAL_LENGTH = 1.7, 4.4, 0.14, 2.4
_TO_LIGHT = np.array([-0.35, 0.8, -0.49])[:, None]
_AMBIENT = 0.45


class Rooms:
    """A stand-in for a (480000, 64, 64, 3) array of bytes, which draws a list of rows."""

    dtype = np.dtype(np.uint8)
    shape = (math.prod(SIZES.values()), _SIDE, _SIDE, 3)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        pictures = np.empty((len(rows), *self.shape[1:]), np.uint8)
        factors = np.transpose(np.unravel_index(rows, tuple(SIZES.values()))).tolist()
        for picture, (*hues, scale, shape, view) in zip(pictures, factors, strict=True):
            colours = np.vstack([_COLOURS[hues], _SKY])
            picture.reshape(-1, 3)[:] = _brightness(scale, shape, view) @ colours
        return pictures


class _Hits(NamedTuple):
    """The places where rays enter and leave a convex solid, and the normals where they enter."""

    near: np.ndarray
    far: np.ndarray
    normal: np.ndarray

    @property
    def distance(self) -> np.ndarray:
        return np.where((self.near < self.far) & (self.far > 0), self.near, np.inf)

    def within(self, other: "_Hits") -> "_Hits":
        normal = np.where(self.near > other.near, self.normal, other.normal)
        return _Hits(np.maximum(self.near, other.near), np.minimum(self.far, other.far), normal)


@cache
def _brightness(scale: int, shape: int, view: int) -> np.ndarray:
    """Gives (pixels, 4) from 0 to 255: how much each shows of the floor, wall, solid and sky."""
    radius, (eye, rays) = 0.45 + 0.05 * scale, _camera(math.radians(60 * (view / 14 - 0.5)))
    to_solid, normal = _solid(shape, radius, eye, rays)
    to_floor = np.where(rays[1] < 0, -eye[1] / rays[1], np.inf)
    to_side, to_back = (_slab(axis, -_HALF_ROOM, _HALF_ROOM, eye, rays).far for axis in (0, 2))
    to_wall = np.minimum(to_side, to_back)
    below_top = eye[1] + to_wall * rays[1] < _WALL_HEIGHT
    distances = [to_floor, np.where(below_top, to_wall, np.inf), to_solid, to_wall + 1]
    seen = np.argmin(distances, axis=0)
    floor = np.ones(len(seen))
    spots = eye + to_floor[seen == 0] * rays[:, seen == 0]
    floor[seen == 0] = np.where(np.isinf(_solid(shape, radius, spots, _TO_LIGHT)[0]), 1, 0.3)
    solid = _AMBIENT + (1 - _AMBIENT) * np.clip(1.5 * (normal * _TO_LIGHT).sum(0), 0, 1)
    lit = np.stack([floor, np.where(to_side < to_back, 0.65, 0.95), solid, np.ones(len(seen))], 1)
    fine = (lit * (seen[:, None] == np.arange(4))).reshape(_SIDE, _RAYS, _SIDE, _RAYS, 4)
    return (255 * fine.mean((1, 3))).reshape(-1, 4).astype(np.float32)


def _camera(angle: float) -> tuple[np.ndarray, np.ndarray]:
    """Gives the camera's (3, 1) place, and the directions of its rays, row by row."""
    places = (np.arange(_SIDE * _RAYS) + 0.5) * 2 / (_SIDE * _RAYS) - 1
    right, up = (grid.ravel() for grid in np.meshgrid(places, -places))
    cos, sin = math.cos(_CAMERA_PITCH), math.sin(_CAMERA_PITCH)
    rays = np.stack([right, up * cos - _FOCAL_LENGTH * sin, up * sin + _FOCAL_LENGTH * cos])
    cos, sin = math.cos(angle), math.sin(angle)
    turn = np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
    return turn @ np.array([[0], [_CAMERA_HEIGHT], [-_CAMERA_DISTANCE]]), turn @ rays


def _solid(
    shape: int, radius: float, start: np.ndarray, rays: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Gives how far each ray goes to the cube, cylinder, ball or capsule, and the normal there."""
    if shape == 0:
        sides = [_slab(axis, -radius, radius, start, rays) for axis in (0, 2)]
        parts = [_slab(1, 0, 2 * radius, start, rays).within(sides[0]).within(sides[1])]
    elif shape == 1:
        parts = [_slab(1, 0, 2 * radius, start, rays).within(_round(radius, None, start, rays))]
    elif shape == 2:
        parts = [_round(radius, radius, start, rays)]
    else:
        low, high, thin = 0.7 * radius, 2.7 * radius, 0.7 * radius
        parts = [_round(thin, height, start, rays) for height in (low, high)]
        parts.append(_slab(1, low, high, start, rays).within(_round(thin, None, start, rays)))
    distances = np.stack([part.distance for part in parts])
    return distances.min(0), np.choose(distances.argmin(0), [part.normal for part in parts])


def _slab(axis: int, low: float, high: float, start: np.ndarray, rays: np.ndarray) -> _Hits:
    """Intersects the rays with all that lies between two parallel planes."""
    ends = (low - start[axis]) / rays[axis], (high - start[axis]) / rays[axis]
    return _Hits(np.minimum(*ends), np.maximum(*ends), -np.sign(rays) * np.eye(3)[:, [axis]])


def _round(radius: float, height: float | None, start: np.ndarray, rays: np.ndarray) -> _Hits:
    """Intersects the rays with a ball centred at this height, or else an endless upright tube."""
    counted = np.array([[1], [height is not None], [1]])
    start, rays = (start - np.array([[0], [height or 0], [0]])) * counted, rays * counted
    squared = np.square(rays).sum(0)
    middle = -(start * rays).sum(0) / squared
    half = np.sqrt(np.maximum(middle**2 - (np.square(start).sum(0) - radius**2) / squared, 0))
    return _Hits(middle - half, middle + half, (start + (middle - half) * rays) / radius)
