"""The structs of launch.h, through which Python gives the sanitizer a launch and gets its fault."""

import ctypes
from ctypes import POINTER, c_bool, c_int, c_size_t, c_uint, c_void_p
from enum import IntEnum, auto

MAX_TOUCHES = 256


class Checking(IntEnum):
    ALL = 0
    BOUNDS_ONLY = auto()
    ONE_BLOCK = auto()


class Abort(IntEnum):
    """Why a launch ended early."""

    OUT_OF_BOUNDS = 1
    UNINITIALIZED = auto()
    RACE = auto()
    MISALIGNED = auto()
    DIVERGENCE = auto()
    LANE_NOT_IN_MASK = auto()
    TRAP = auto()
    WIDE_SHIFT = auto()
    WAITS_FOR_BLOCK = auto()
    NOT_COVERED = auto()


class RegionRecord(ctypes.Structure):
    _fields_ = (
        *(("start", c_size_t), ("size", c_size_t), ("unwritten", c_void_p)),
        *(("is_shared", c_bool), ("was_used", c_bool), ("store_site", c_uint)),
        *(("first_store", c_size_t), ("last_store", c_size_t)),
    )


class TouchRecord(ctypes.Structure):
    _fields_ = (("address", c_size_t), ("site", c_uint), ("action", c_uint))


class LaunchRecord(ctypes.Structure):
    _fields_ = (
        *(("thread", c_void_p), ("grid", c_uint * 3), ("block", c_uint * 3)),
        *(("arguments", c_void_p), ("regions", POINTER(RegionRecord)), ("region_count", c_size_t)),
        *(("checks", c_int), ("only_block", c_uint * 3), ("shared_bytes_used", c_size_t)),
        *(("touches", POINTER(TouchRecord)), ("touch_count", c_uint)),
    )


class EventRecord(ctypes.Structure):
    _fields_ = (("block", c_uint), ("rank", c_uint), ("action", c_uint), ("site", c_uint))


class FaultRecord(ctypes.Structure):
    _fields_ = (
        *(("kind", c_int), ("address", c_size_t), ("size", c_size_t)),
        *(("event", EventRecord), ("other", EventRecord), ("earlier", c_size_t)),
    )
