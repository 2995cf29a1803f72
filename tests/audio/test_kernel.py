import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import scipy.fft
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import tts_corpus as tc
from tests.support import ROOT, file_size_limit, tone
from tts_corpus.audio.kernels import mel as kernel
from tts_corpus.audio.kernels.caching import compile_cached
from tts_corpus.audio.named import NAMED

# Each ending of the radix-2 passes after odd ones, large primes, and odd sizes.
OTHER_SIZES = [
    17,
    18,
    20,
    24,
    254,
    400,
    551,
    800,
    882,
    1000,
    1023,
    1048,
    1102,
    1103,
    1200,
    1764,
    1920,
    2400,
    4099,
]
NOISE = np.random.default_rng(0).normal(0.02, 0.1, 70_000).astype(np.float32)


def with_scipy(recipe, samples):
    """Mel spectra, energies and linear spectra, in float64 and before the logarithm."""
    signal, is_kaldi = samples.astype(np.float64) * recipe.scale, recipe.padding == "kaldi"
    window = scipy.signal.get_window("hann", recipe.win_length, fftbins=recipe.window == "hann")
    window **= 0.85 if recipe.window == "povey" else 1
    if not is_kaldi:
        signal = scipy.signal.lfilter([1, -recipe.preemphasis], [1], signal)
        spare = recipe.n_fft - recipe.win_length
        window = np.pad(window, (spare // 2, spare - spare // 2))
    frames = sliding_window_view(np.pad(signal, recipe._edge_samples, "reflect"), len(window))
    frames = frames[:: recipe.hop_length][: -1 if recipe.log == "whisper" else None]
    if is_kaldi:
        frames = frames - frames.mean(axis=1, keepdims=True)
        frames = frames - recipe.preemphasis * np.hstack([frames[:, :1], frames[:, :-1]])
    power = np.abs(scipy.fft.rfft(frames * window, recipe.n_fft)) ** 2
    power += recipe.eps if recipe.spectrum == "magnitude" else 0
    linear = np.sqrt(power) if recipe.spectrum == "magnitude" else power
    return linear @ recipe._filters().T, np.sqrt(power.sum(axis=1)), linear


def assert_equals_scipy(recipe, samples):
    features = *recipe._spectra(samples, filtered=True), recipe._spectra(samples, filtered=False)[0]
    for found, wanted in zip(features, with_scipy(recipe, samples), strict=True):
        assert (found.shape, found.dtype, found.flags.c_contiguous) == (wanted.shape, np.float32, True)
        np.testing.assert_allclose(found, wanted, rtol=2e-5, atol=2e-6 * wanted.max())


@pytest.mark.parametrize("name", NAMED)
def test_named_recipes_equal_scipy(name):
    assert_equals_scipy(tc.Recipe.named(name), np.concatenate([NOISE[:9000], np.zeros(3000, np.float32)]))


@pytest.mark.parametrize("n_fft", [*(2**power for power in range(4, 17)), *OTHER_SIZES])
def test_every_size_equals_scipy(n_fft):
    recipe = tc.Recipe.named("vits", n_fft=n_fft, win_length=n_fft, hop_length=n_fft // 4, n_mels=9)
    assert_equals_scipy(recipe, NOISE[: 5 * n_fft])


@pytest.mark.slow
@given(st.data())
def test_any_settings_equal_scipy(data):
    n_fft = data.draw(st.sampled_from([16, 32, 64, 256, 400, 512]) | st.integers(16, 130))
    win_length = data.draw(st.integers(4, n_fft))
    recipe = tc.Recipe.named(
        "vits",
        n_fft=n_fft,
        win_length=win_length,
        hop_length=data.draw(st.integers(1, win_length)),
        n_mels=data.draw(st.integers(1, n_fft // 2 + 1)),
        padding=data.draw(st.sampled_from(["centre", "hop", "kaldi"])),
        window=data.draw(st.sampled_from(["hann", "hann_symmetric", "povey"])),
        spectrum=data.draw(st.sampled_from(["magnitude", "power"])),
        preemphasis=data.draw(st.sampled_from([0, 0.97])),
        eps=data.draw(st.sampled_from([0, 0.01])),
    )
    assert_equals_scipy(recipe, NOISE[: data.draw(st.integers(n_fft, 4 * n_fft))])


@pytest.mark.parametrize("n_fft", range(2, 17))
def test_fewer_bins_or_bands_than_lanes_equal_scipy(n_fft):
    sizes = {"n_fft": n_fft, "win_length": n_fft, "hop_length": 1, "n_mels": n_fft // 2}
    assert_equals_scipy(tc.Recipe.named("vits", **sizes), NOISE[:100])


@pytest.mark.parametrize("name", ["hifigan", "kaldi"])
def test_a_frame_is_the_same_in_every_lane_and_beside_any_neighbour(name):
    recipe = tc.Recipe.named(name)
    expected = recipe.mel(NOISE[:20_000])
    for shift in range(1, 9):
        samples = NOISE[shift * recipe.hop_length : 20_000].copy()
        samples[-1] = np.nan
        found = recipe.mel(samples)
        np.testing.assert_array_equal(found[2:-3], expected[shift + 2 : -3])


def test_strided_and_read_only_samples():
    recipe, stereo = tc.Recipe.named("hifigan"), NOISE[:8000].reshape(-1, 2).copy()
    stereo.flags.writeable = False
    np.testing.assert_array_equal(recipe.mel(stereo[:, 0]), recipe.mel(stereo[:, 0].copy()))


def test_threads_run_without_the_gil_and_share_nothing():
    recipe, clips = tc.Recipe.named("hifigan"), [tone(2, 100 + 10 * index) for index in range(32)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(recipe.mel, clips)), list(map(recipe.mel, clips)))
    assert kernel._compiled().targetoptions["nogil"]


PROGRAM = """
import sys, numpy as np, tts_corpus as tc
recipe = tc.Recipe.named("hifigan")
recipe.pad_value, recipe.num_frames(5000), recipe._filters()
assert "numba" not in sys.modules and "scipy" not in sys.modules
np.save("mel.npy", recipe.mel(np.load("samples.npy")))
from tts_corpus.audio.kernels import mel as kernel
hits = sum(kernel._compiled().stats.cache_hits.values())
print(kernel.__file__, hits)
"""


def mel_in_a_new_process(folder, **environment):
    """Where the kernel came from, and whether it was read from the cache."""
    np.save(folder / "samples.npy", NOISE[:5000])
    inherited = {
        key: value for key, value in os.environ.items() if key not in ("NUMBA_CACHE_DIR", "TTS_CORPUS_CACHE")
    }
    said = subprocess.check_output(
        [sys.executable, "-c", PROGRAM], cwd=folder, env=inherited | environment, text=True
    )
    expected = tc.Recipe.named("hifigan").mel(NOISE[:5000])
    np.testing.assert_allclose(np.load(folder / "mel.npy"), expected, atol=1e-4)
    path, hits = said.rsplit(maxsplit=1)
    return path, hits == "1"


@pytest.fixture
def install(tmp_path):
    """A copy of the package that can take no cache. A file in the way stops root too, unlike permissions."""
    shutil.copytree(
        ROOT / "tts_corpus", tmp_path / "tts_corpus", ignore=shutil.ignore_patterns("__pycache__")
    )
    (tmp_path / "tts_corpus/audio/kernels/__pycache__").touch()
    return tmp_path


@pytest.mark.slow
def test_a_read_only_install_caches_in_the_users_folder_and_survives_damage(install):
    home = {"HOME": str(install / "home"), "XDG_CACHE_HOME": str(install / "home/.cache")}
    path = str(install / "tts_corpus/audio/kernels/mel.py")
    assert [mel_in_a_new_process(install, **home) for _ in range(2)] == [(path, False), (path, True)]
    (stored,) = (install / "home").rglob("*.sqlite")
    data = stored.read_bytes()
    stored.write_bytes(data[: len(data) // 2] + bytes(100) + data[len(data) // 2 + 100 :])
    assert mel_in_a_new_process(install, **home) == (path, False)


@pytest.mark.slow
def test_it_runs_with_nowhere_to_cache_and_on_a_processor_without_wide_vectors(install):
    blocked = str(install / "tts_corpus/audio/kernels/__pycache__")
    found = mel_in_a_new_process(install, HOME=blocked, XDG_CACHE_HOME=blocked, NUMBA_CPU_NAME="generic")
    assert found == (str(install / "tts_corpus/audio/kernels/mel.py"), False)


def doubled(number):
    return 2 * number


@pytest.mark.slow
@pytest.mark.parametrize("is_cached", [False, True])
def test_it_compiles_on_a_full_disk(tmp_path, monkeypatch, is_cached):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    if is_cached:
        compile_cached(doubled, (numba.int64,))
    with file_size_limit(600):
        assert compile_cached(doubled, (numba.int64,))(21) == 42


TWO_KERNELS = '''
import os
from numba import i8
from numba.extending import overload
from tts_corpus.audio.kernels.caching import expect

def note(name): ...

@overload(note, prefer_literal=True)
def _(name):
    """This runs only while numba compiles."""
    with open(f"{name.literal_value}.compilers", "a") as file:
        print(os.getpid(), file=file)
    return lambda name: None

def needed(number):
    note("needed")
    return number + 1

def later(number):
    note("later")
    return number + 2

expect(later, (i8,))
'''
USES_BOTH = """
import os, time, loky, two
from tts_corpus.audio.kernels.caching import compile_cached
loky.cpu_count = lambda: 2
assert compile_cached(two.needed, (two.i8,))(1) == 2
while not os.path.exists("later.compilers"):
    time.sleep(0.05)
assert compile_cached(two.later, (two.i8,))(1) == 3
"""


@pytest.mark.slow
def test_processes_share_the_first_compiling_and_another_compiles_ahead(tmp_path):
    (tmp_path / "two.py").write_text(TWO_KERNELS)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    command = [sys.executable, "-c", USES_BOTH]
    users = [subprocess.Popen(command, cwd=tmp_path, env=environment) for _ in range(2)]
    try:
        assert [user.wait(120) for user in users] == [0, 0]
    finally:
        for user in users:
            user.kill()
    needed, later = (
        set((tmp_path / f"{name}.compilers").read_text().split()) for name in ("needed", "later")
    )
    ids = {str(user.pid) for user in users}
    assert (len(needed), len(needed & ids), len(later), len(later & ids)) == (1, 1, 1, 0)


USUAL_TYPES = """
import sys, tts_corpus as tc
from tts_corpus.aligning.aligner import search
from tts_corpus.audio.kernels import caching
used = set()
def noting(function, signature, **options):
    used.add((function.__name__, str(signature)))
    return caching.compile_cached(function, signature, **options)
search.compile_cached = noting
tc.build(sys.argv[1], "voice", jobs=1)
tc.audit("voice", jobs=1)
expected = {(kernel.function.__name__, str(kernel.signature)) for kernel in caching._expected}
assert used == expected, used ^ expected
"""


@pytest.mark.slow
def test_the_types_that_are_compiled_ahead_are_those_that_a_job_uses(tmp_path):
    pytest.importorskip("phonemizer")
    subprocess.run([sys.executable, "-m", "tts_corpus", "sample", tmp_path / "in", "--chapter"], check=True)
    subprocess.run([sys.executable, "-c", USUAL_TYPES, tmp_path / "in"], cwd=tmp_path, check=True)
