"""The operators of speech models: one-dimensional convolutions, their transposes, STFT and Pad."""

import numpy as np
import pytest
from plugin_support import (
    VARIANTS,
    Network,
    assert_agrees,
    assignment,
    check_seeds,
    engine_session,
    engine_steps,
    plugin_session,
    relative_error,
    runtime_session,
    variant,
)


def conv(net, signal, inputs, outputs, kernel, dilation=1):
    """It keeps the signal's length."""
    weights = net.floats(outputs, inputs, kernel, scale=(inputs * kernel) ** -0.5)
    reach = dilation * (kernel - 1)
    pads = [reach // 2, reach - reach // 2]
    return net.add("Conv", signal, weights, net.floats(outputs), pads=pads, dilations=[dilation])


def residual_block(net, signal, channels, kernel, dilations):
    for dilation in dilations:
        active = net.add("LeakyRelu", signal, alpha=0.1)
        signal = net.add("Add", conv(net, active, channels, channels, kernel, dilation), signal)
    return signal


def vocoder(net, signal, channels):
    """One stage of HiFi-GAN."""
    wide = net.add("LeakyRelu", conv(net, signal, channels, 32, 7), alpha=0.1)
    weights = net.floats(32, 16, 8, scale=0.1)
    long = net.add("ConvTranspose", wide, weights, net.floats(16), strides=[4], pads=[2, 2])
    blocks = [residual_block(net, long, 16, kernel, (1, 3)) for kernel in (3, 5, 7)]
    total = net.add("Add", net.add("Add", *blocks[:2]), blocks[2])
    mean = net.add("LeakyRelu", net.add("Div", total, np.float32(3)))
    return net.add("Tanh", conv(net, mean, 16, 1, 7))


def test_convolutions_of_any_window_agree_with_the_runtime():
    def build(net):
        groups = net.pick(1, 1, 1, 2, 16)
        inputs, outputs = (groups * net.pick(1, 3, 16 // groups, 40 // groups) for _ in range(2))
        kernel, dilation = net.pick(1, 2, 3, 4, 5, 7, 10, 11, 31), net.pick(1, 1, 2, 5, 12)
        reach = dilation * (kernel - 1)
        pads = [net.between(0, reach + 2) for _ in range(2)]
        length = max(reach + 1 - sum(pads), 1) + net.pick(0, 1, 6, 50, 333)
        return net.add(
            "Conv",
            net.fed(net.floats(net.pick(1, 1, 3), inputs, length)),
            net.floats(outputs, inputs // groups, kernel),
            *net.pick([], [net.floats(outputs)]),
            group=groups,
            pads=pads,
            dilations=[dilation],
            strides=[net.pick(1, 1, 1, 2, 5)],
        )

    check_seeds(build, 80, tolerance=5e-5)


def test_residual_blocks_agree_with_the_runtime():
    def build(net):
        channels = net.pick(5, 16, 32, 70)
        signal = net.fed(net.floats(net.pick(1, 2), channels, net.pick(1, 2, 17, 130, 700)))
        first = residual_block(net, signal, channels, net.pick(3, 5, 7, 11), (1, net.pick(3, 12)))
        last = residual_block(net, first, channels, 3, (5,))
        return net.pick([last], [first, last])

    check_seeds(build, 25, tolerance=5e-5)


def test_a_convolution_takes_in_the_activation_before_it_and_the_residual_after_it():
    net = Network()
    signal = conv(net, net.fed(net.floats(1, 32, 100)), 32, 32, 3)
    model = net.model(conv(net, residual_block(net, signal, 32, 5, (1, 3)), 32, 1, 3))
    steps = engine_steps(model, net.feeds)
    assert [op for op, _ in steps if op in ("Conv", "LeakyRelu", "Add")] == ["Conv"] * 4


@pytest.mark.parametrize("before", ["Sigmoid", "Exp", "Cos", "shift", "snake"])
def test_padding_stays_zero_after_a_function_that_moves_zero(before):
    def build(net):
        signal = conv(net, net.fed(net.floats(1, 16, 50)), 16, 16, 1)
        if before == "shift":
            signal = net.add("Add", net.add("Mul", signal, net.floats(16, 1)), net.floats(16, 1))
        elif before == "snake":  # As in Kokoro.
            normal = net.add("InstanceNormalization", signal, *net.floats(2, 16))
            sine = net.add("Sin", net.add("Mul", net.floats(1, 16, 1), normal))
            square = net.add("Pow", sine, np.float32(2))
            signal = net.add("Add", normal, net.add("Mul", net.floats(1, 16, 1), square))
        else:
            signal = net.add(before, signal)
        return conv(net, signal, 16, 24, net.pick(3, 7), net.pick(1, 3))

    check_seeds(build, 5, tolerance=5e-5)


def test_a_vocoder_is_taken_whole_and_follows_the_length_of_each_call():
    net = Network()
    model = net.model(vocoder(net, net.input("batch", 8, "length"), 8))
    session, reference = plugin_session(model), runtime_session(model)
    groups, left = assignment(session)
    assert (len(groups), left) == (1, [])
    for batch, length in [(1, 40), (1, 1), (2, 333), (1, 6000), (1, 41), (3, 2), (1, 40)]:
        assert_agrees(session, reference, {"input0": net.floats(batch, 8, length)})


def test_transposed_convolutions_agree_with_the_runtime():
    def build(net):
        groups = net.pick(1, 1, 1, 2)
        inputs, outputs = groups * net.pick(1, 5, 32), net.pick(1, 3, 16, 20)
        kernel = [net.pick(1, 2, 3, 4, 7, 16) for _ in range(net.pick(1, 1, 2))]
        strides = [net.between(1, min(2 * side, 8)) for side in kernel]
        signal = net.fed(net.floats(net.pick(1, 2), inputs, *[net.pick(1, 2, 9) for _ in kernel]))
        result = net.add(
            "ConvTranspose",
            net.add(net.pick("Identity", "LeakyRelu"), signal),
            net.floats(inputs, outputs, *kernel),
            *net.pick([], [net.floats(groups * outputs)]),
            group=groups,
            strides=strides,
            pads=[net.between(0, (side - 1) // 2) for side in kernel * 2],
            output_padding=[net.between(0, stride - 1) for stride in strides],
        )
        if net.pick(True, False):
            result = net.add("Mul", result, net.floats(groups * outputs, *[1] * len(kernel)))
        return net.add(net.pick("Identity", "Relu"), result)

    check_seeds(build, 80, tolerance=5e-5)


def test_fourier_transforms_agree_with_numpy():
    for seed in range(30):
        net = Network(seed)
        frame, hop = net.pick(1, 7, 16, 20, 400), net.pick(1, 5, 16, 160)
        samples = net.floats(net.pick(1, 3), frame + net.pick(0, 3, 500))
        window = net.pick(None, net.floats(frame))
        length = "" if window is not None and net.pick(True, False) else np.array(frame)
        onesided = net.pick(0, 1, 1)
        settings = np.array(hop), "" if window is None else window, length
        model = net.model(
            net.add("STFT", net.fed(samples[..., None]), *settings, onesided=onesided)
        )
        (actual,) = engine_session(model, **variant(seed)).run(None, net.feeds)

        frames = np.lib.stride_tricks.sliding_window_view(samples, frame, axis=1)[:, ::hop]
        frames = frames.astype(np.float64) * (1 if window is None else window)
        spectrum = (np.fft.rfft if onesided else np.fft.fft)(frames)
        expected = np.stack([spectrum.real, spectrum.imag], -1).astype(np.float32)
        assert relative_error(actual, expected) < 2e-5, seed


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge"])
def test_a_padded_signal_can_be_convolved(mode):
    def build(net):
        signal = conv(net, net.fed(net.floats(net.pick(1, 2), 4, net.pick(8, 40))), 4, 16, 3)
        least = -3 if mode == "constant" else 0
        pads = np.array([0, 0, net.between(least, 7), 0, 0, net.between(least, 7)])
        padded = net.add("Pad", signal, pads, net.pick("", np.float32(-2)), mode=mode)
        return conv(net, padded, 16, 16, 3, net.pick(1, 2))

    check_seeds(build, 15, tolerance=5e-5)


def test_instance_normalisation_is_exact_for_a_long_signal_far_from_zero():
    net = Network()
    samples = net.floats(1, 16, 20_000) + np.float32(300)
    same = net.add("Conv", net.fed(samples), np.eye(16, dtype=np.float32)[..., None])
    terms = np.ones(16, np.float32), np.zeros(16, np.float32)
    model = net.model(net.add("InstanceNormalization", same, *terms))
    exact = samples.astype(np.float64)
    expected = (exact - exact.mean(-1, keepdims=True)) / exact.std(-1, keepdims=True)
    for options in VARIANTS:
        (actual,) = engine_session(model, **options).run(None, net.feeds)
        assert relative_error(actual, expected.astype(np.float32)) < 1e-4, options


def test_a_nan_in_one_signal_is_kept_and_does_not_reach_the_next():
    net = Network()
    samples = net.floats(2, 32, 90)
    samples[0, 3, -1] = np.nan
    model = net.model(conv(net, net.add("LeakyRelu", net.fed(samples)), 32, 32, 7))
    for options in VARIANTS:
        (actual,) = engine_session(model, **options).run(None, net.feeds)
        assert np.isnan(actual[0, :, -4:]).all()
        assert np.isfinite(actual[0, :, :60]).all()
        assert np.isfinite(actual[1]).all()


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose", "STFT", "Pad"])
def test_a_signal_of_the_wrong_shape_gives_an_error_and_the_session_goes_on(op):
    net = Network()
    signal = net.input("batch", "a", 1 if op == "STFT" else "b")
    good, wrong = (1, 16, 30), [(1, 15, 30), (1, 16, 0)]
    if op == "STFT":
        result = net.add(op, signal, np.array(4), net.floats(16))
        good, wrong = (1, 30, 1), [(1, 15, 1), (1, 0, 1)]
    elif op == "Pad":
        result = net.add(op, signal, [0, 0, 5, 0, 0, 5], mode="reflect")
        wrong = [(1, 16, 0)]
    else:
        result = net.add(op, signal, net.floats(16, 16, 5))
        wrong += [(1, 16, 4)] if op == "Conv" else []
    model = net.model(result)
    session = engine_session(model)
    for shape in wrong:
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            session.run(None, {signal: net.floats(*shape)})
    assert_agrees(session, runtime_session(model), {signal: net.floats(*good)})
