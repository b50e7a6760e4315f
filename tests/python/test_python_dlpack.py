"""Tensors that have only DLPack, and the `Tensor` that shows any array."""

import ctypes
import gc
import pickle
import random
import sys
import threading
import unittest
import weakref
from collections.abc import Callable
from typing import Any

import numpy
import uvrdma
from python_rig import KIB, OnlyDlpack, Rig, Test, is_held, join, pattern, with_rig
from uvrdma import Access, Tensor


class OldDlpack(OnlyDlpack):
    def __dlpack__(self, stream: object = None) -> object:  # type: ignore[override]
        return self.array.__dlpack__()


class LendsBuffer:
    """Python 3.12 lets any class do this."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __buffer__(self, flags: int) -> memoryview:
        return memoryview(self.array)


def random_view(chance: random.Random, array: Any) -> Any:
    steps = tuple(slice(None, None, chance.choice([1, 1, 2, 3, -1])) for _ in array.shape)
    return array[(*steps, ...)].transpose(chance.sample(range(array.ndim), array.ndim))


class DlpackTest(Test):
    @with_rig
    async def test_a_tensor_goes_wherever_a_buffer_does(self, rig: Rig) -> None:
        for lend in (OnlyDlpack, OldDlpack):
            for count in (8, 20 * KIB):
                client, server = await rig.pair()
                exposed, source, target = (numpy.arange(count) + start for start in (0, 100, 200))
                with rig.server_session.expose(lend(exposed), Access.read_write) as region:
                    key = region.key(server)
                    await client.read(key, into=lend(target))
                    self.assertTrue((target == exposed).all())
                    await client.write_and_notify(key, lend(source), lend(source[:1]))
                    self.assertEqual(await server.recv(), source[:1].tobytes())
                    self.assertTrue((exposed == source).all())
                    await client.write_many(key, lend(source), [(8, 0, 8)])
                    await client.read_many(key, lend(target), [(8, 0, 8)])
                    self.assertEqual(list(target[:3]), [0, 101, 2])
                await client.send(lend(source[1:]))
                self.assertTrue(await server.recv() == source[1:].tobytes())

        async def answer(call: uvrdma.Call) -> OnlyDlpack:
            return OnlyDlpack(numpy.frombuffer(call.request, numpy.int64) + 1)

        client, server = await rig.pair()
        uvrdma.Calls(server).serve(answer)
        self.assertEqual(await uvrdma.Calls(client).call(1, OnlyDlpack(numpy.array(6))), numpy.array(7).tobytes())
        group = await join(rig.client_session)
        await group.send(OnlyDlpack(numpy.array([7], numpy.uint8)))
        self.assertEqual((await group.recv())[0], b"\x07")

    @with_rig
    async def test_an_unfit_tensor_is_refused_with_the_cause(self, rig: Rig) -> None:
        client, _ = await rig.pair()
        array = numpy.zeros((4, 4))
        with self.assertRaisesRegex(ValueError, "the message is on CUDA device 3.*host memory"):
            await client.send(OnlyDlpack(array, device=(2, 3)))
        with self.assertRaisesRegex(ValueError, "contiguous copy, only that is filled"):
            await client.read(uvrdma.RemoteKey(0, 0, 128), into=OnlyDlpack(array.T))
        with self.assertRaisesRegex(TypeError, "read-only"):
            await client.read(uvrdma.RemoteKey(0, 0, 8), into=Tensor(bytes(8)))
        broken: Any = type("Broken", (), {"__dlpack__": lambda self, **options: "no capsule"})()
        self.assertRaisesRegex(TypeError, "no tensor", rig.client_session.expose, broken, Access.read)
        await client.send(OnlyDlpack(array, device=(3, 0)))  # pinned by CUDA, but in host memory

    @with_rig
    async def test_a_region_keeps_its_tensor_and_then_gives_it_back(self, rig: Rig) -> None:
        array = numpy.zeros(8)
        watch = weakref.ref(array)
        region = rig.server_session.expose(OnlyDlpack(array), Access.read)
        del array
        self.assertIsNotNone(watch())
        region.close()
        self.assertIsNone(watch())

    @with_rig
    async def test_an_exposed_array_cannot_be_resized_behind_any_wrapper(self, rig: Rig) -> None:
        wrappers: list[Callable[[Any], Any]] = [
            memoryview, pickle.PickleBuffer, OnlyDlpack, Tensor, lambda array: array[8:].view(numpy.int8),
            lambda array: numpy.asarray(pickle.PickleBuffer(memoryview(array[8:]))),
            lambda array: (ctypes.c_char * 8).from_buffer(array), lambda array: OnlyDlpack(OnlyDlpack(array[8:])),
        ]
        if sys.version_info >= (3, 12):
            wrappers += [LendsBuffer, lambda array: numpy.asarray(LendsBuffer(array))]
        for number, wrap in enumerate(wrappers):
            array = numpy.zeros(KIB, numpy.uint8)
            with self.subTest(number), rig.server_session.expose(wrap(array), Access.read_write):
                self.assertRaises(ValueError, array.resize, 1, refcheck=False)
            array.resize(1, refcheck=False)


class TensorTest(unittest.TestCase):
    def test_copies_agree_with_numpy_for_any_strides_and_cuts(self) -> None:
        for seed in range(300):
            chance = random.Random(seed)
            dtype = numpy.dtype(chance.choice(["u1", "f2", "i4", "f8", "c16"]))
            shape = [chance.choice([0, 1, 2, 5, 7, 9]) for _ in range(chance.randrange(5))]
            if seed % 30 == 0:
                shape = [3, 70 * KIB + seed]
            whole = numpy.zeros(shape, dtype)
            model = whole.copy()
            view, models_view = (random_view(random.Random(seed), array) for array in (whole, model))
            tensor = Tensor(OnlyDlpack(view) if seed % 2 else view)
            self.assertEqual((tensor.dtype, tensor.shape, tensor.nbytes), (dtype.name, view.shape, view.nbytes))
            data = pattern(view.nbytes, seed)
            cut = chance.randint(0, view.size) * dtype.itemsize
            tensor.copy_from(data[cut:], cut)
            tensor.copy_from(data[:cut])
            models_view[...] = numpy.frombuffer(data, dtype).reshape(view.shape)
            self.assertTrue(whole.tobytes() == model.tobytes() and bytes(tensor) == data, seed)

    def test_a_copy_may_overlap_its_source(self) -> None:
        memory = bytearray(pattern(200 * KIB))
        Tensor(memory).copy_from(memoryview(memory)[:-1], 1)
        self.assertTrue(memory[1:] == pattern(200 * KIB)[:-1])

    def test_a_copy_that_does_not_fit_is_refused(self) -> None:
        tensor = Tensor(numpy.zeros(4, numpy.int32)[::2])
        self.assertRaisesRegex(ValueError, "8 bytes, and the buffer has 9", tensor.copy_to, bytearray(9))
        self.assertRaisesRegex(ValueError, "do not fit", tensor.copy_from, bytes(8), 4)
        self.assertRaisesRegex(ValueError, "do not fit", tensor.copy_from, bytes(4), 2**64 - 1)
        self.assertRaisesRegex(ValueError, "whole elements", tensor.copy_from, bytes(4), 2)
        expanded = Tensor(numpy.lib.stride_tricks.as_strided(numpy.zeros(1), (2,), (0,)))
        self.assertRaisesRegex(TypeError, "expanded", expanded.copy_from, bytes(16))

    def test_a_wrong_dtype_or_shape_is_refused(self) -> None:
        self.assertRaisesRegex(ValueError, "'float7' is no dtype", Tensor, bytes(8), "float7")
        self.assertRaisesRegex(ValueError, "8 bytes are no", Tensor, bytes(8), "float32", [3])
        self.assertRaisesRegex(ValueError, "8 bytes are no", Tensor, bytes(8), "float32", [-1, -2])
        for dtype in (numpy.dtype("i4").newbyteorder().str, "U3", "i4,i4"):
            self.assertRaisesRegex(TypeError, "must be numbers", Tensor, numpy.zeros(2, dtype))

    def test_types_that_numpy_lacks_keep_their_names(self) -> None:
        for dtype, shape in (("bfloat16", (2, 2)), ("float8_e4m3fn", (8,)), ("bool", (1, 8)), ("float64", ())):
            tensor = Tensor(OnlyDlpack(Tensor(bytearray(8), dtype, shape)))
            self.assertEqual((tensor.dtype, tensor.shape), (dtype, shape))

    def test_an_export_shares_the_memory_until_it_is_dropped_on_any_thread(self) -> None:
        memory = bytearray(8)
        tensor: Any = Tensor(memory, "int16", (2, 2))
        arrays = [numpy.from_dlpack(tensor)]
        memory[:] = numpy.arange(4, dtype=numpy.int16).tobytes()
        self.assertEqual(arrays[0].tolist(), [[0, 1], [2, 3]])
        self.assertTrue(is_held(memory))
        thread = threading.Thread(target=arrays.clear)
        thread.start()
        thread.join()
        for options in ({}, {"max_version": (1, 0)}):
            tensor.__dlpack__(**options)  # nobody takes this capsule
        copy = tensor.__dlpack__(copy=True)
        gc.collect()
        self.assertFalse(is_held(memory), copy)
        self.assertRaises(BufferError, tensor.__dlpack__, dl_device=(2, 0))
        self.assertRaises(BufferError, Tensor(bytes(8)).__dlpack__)


if __name__ == "__main__":
    unittest.main()
