"""Prime factors, which decide whether the compiled FFT suits a size."""

# A pass takes time in proportion to its prime. Beyond this one, SciPy's algorithm is faster.
_LARGEST_PRIME = 127


def prime_factors(number: int) -> list[int]:
    """In rising order, each as often as it divides the number."""
    primes, trial = [], 2
    while trial * trial <= number:
        if number % trial:
            trial += 1
        else:
            primes.append(trial)
            number //= trial
    return primes + [number] * (number > 1)


def suits_fft(size: int) -> bool:
    return size >= 16 and prime_factors(size)[-1] <= _LARGEST_PRIME
