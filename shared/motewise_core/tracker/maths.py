"""The tracker's fixed-point logarithm, and the conversions and likelihood that rest on it."""

from motewise_core.viper import const

LN_64_Q6 = const(266)  # 64 ln 64
LN_256_Q6 = const(355)  # 64 ln 256, which is also 64 ln 2 in Q3
_LOG_OF_256_Q6 = const(356)  # what `log_q6(256)` gives, so that an error of 0 costs exactly 0
# Factors from a `log_q6` to a level in 1/16 dB.
AMPLITUDE_DB_Q6 = const(139)  # 16 * 20 / ln 10
POWER_DB_Q8 = const(278)  # 16 * 10 / ln 10 * 256 / 64
# 64 ln(1 + (i + 0.5) / 32)
_LOG_Q6 = b"\x01\x03\x05\x06\x08\x0a\x0c\x0d\x0f\x10\x12\x14\x15\x16\x18\x19\x1a\x1c\x1d\x1e !\x22#$%'()*+,"


def clamp(value: int, limit: int) -> int:
    """To within ±limit."""
    return limit if value > limit else -limit if value < -limit else value


def log_q6(value: int) -> int:
    """64 ln(value), within 2; about 0 below 2."""
    exponent = 5
    while value >= 256:
        value >>= 3
        exponent += 3
    while value >= 64:
        value >>= 1
        exponent += 1
    while value < 32:
        value = value << 1 if value > 0 else 2
        exponent -= 1
    return ((exponent * LN_256_Q6) >> 3) + _LOG_Q6[value - 32]


def student_t_nll_q4(error: int, scale: int) -> int:
    """2 ln(1 + (error / scale)^2 / 4), in 1/16 nat: Student's t with 3 degrees of freedom, less its constant.

    The tails are heavy because a peak that merges with another is far off.
    """
    ratio_q3 = (error if error > 0 else -error) * 8 // scale
    if ratio_q3 > 255:
        ratio_q3 = 255
    return (log_q6(256 + ratio_q3 * ratio_q3) - _LOG_OF_256_Q6) >> 1
