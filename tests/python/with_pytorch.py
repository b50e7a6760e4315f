"""The package with real tensors. `tests/run pytorch` runs it, since the other stages have no PyTorch."""

import asyncio
import importlib
import multiprocessing
import threading
import unittest
from typing import Any

import uvrdma
from python_rig import CLIENT, HOST, MIB, PATIENCE, SERVER, BlockingTest, Rig, in_thread, request_for, until, with_rig

torch: Any = importlib.import_module("torch")

DTYPES = ("bool", "uint8", "int8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float16", "bfloat16",
          "float32", "float64", "complex64", "complex128", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2",
          "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn_x2")
LAYER_WIDTH = 1024


def random_tensor(dtype: str, shape: tuple[int, ...], seed: int) -> Any:
    """Any bits, so NaN too."""
    kind = getattr(torch, dtype)
    size = torch.Size(shape).numel() * kind.itemsize
    generator = torch.Generator().manual_seed(seed)
    data = torch.randint(2 if dtype == "bool" else 256, (size + 16,), dtype=torch.uint8, generator=generator)
    return data[:size].view(kind).reshape(shape)


def odd_tensors(seed: int) -> dict[str, Any]:
    tensors = {}
    for dtype in DTYPES:
        tensors[f"{dtype}.plain"] = random_tensor(dtype, (33, 7), seed)
        tensors[f"{dtype}.empty"] = random_tensor(dtype, (3, 0, 2), seed)
        tensors[f"{dtype}.scalar"] = random_tensor(dtype, (), seed)
        tensors[f"{dtype}.transposed"] = random_tensor(dtype, (5, 9), seed).t()
        tensors[f"{dtype}.sliced"] = random_tensor(dtype, (6, 8, 10), seed)[1::2, 2:7, ::3]
    tensors["channels_last"] = random_tensor("bfloat16", (8, 64, 48, 48), seed).to(memory_format=torch.channels_last)
    tensors["parameter"] = torch.nn.Parameter(random_tensor("float32", (700, 900), seed))
    return tensors


def contents(tensors: dict[str, Any]) -> dict[str, tuple[object, ...]]:
    """PyTorch alone finds the bytes."""
    def bytes_of(tensor: Any) -> bytes:
        as_bytes = tensor.detach().unsqueeze(-1).as_strided((*tensor.shape, 1), (*tensor.stride(), 1)).view(torch.uint8)
        return bytes(as_bytes.contiguous().numpy().tobytes())

    return {name: (tensor.dtype, tensor.shape, bytes_of(tensor)) for name, tensor in tensors.items()}


def make_model(seed: int) -> Any:
    torch.manual_seed(seed)
    layers = [torch.nn.Linear(LAYER_WIDTH, LAYER_WIDTH) for _ in range(16)]
    return torch.nn.Sequential(*layers, torch.nn.BatchNorm1d(LAYER_WIDTH))


def train(model: Any, batch: Any) -> None:
    model(batch).square().mean().backward()
    torch.optim.SGD(model.parameters(), lr=1).step()


def fetch_in_worker(address: str) -> None:
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    tensors = odd_tensors(seed=2)
    with uvrdma.blocking.Session() as session:
        uvrdma.tensors.fetch(session, address, into=tensors, transport=request_for(CLIENT))
    assert contents(tensors) == contents(odd_tensors(seed=1))


def publish_in_worker(pipe: Any) -> None:
    torch.set_num_threads(1)
    with uvrdma.blocking.Session() as session:
        published = uvrdma.tensors.publish(session, f"{HOST}:0", odd_tensors(seed=3), transport=request_for(SERVER))
        pipe.send(published.address)
        pipe.recv()


class PyTorchTest(BlockingTest):
    def publish(self, tensors: dict[str, Any], address: str = f"{HOST}:0") -> str:
        return uvrdma.tensors.publish(self.server_session, address, tensors, transport=request_for(SERVER)).address

    def fetch(self, address: str, into: dict[str, Any] | None = None) -> dict[str, Any]:
        fetched = uvrdma.tensors.fetch(self.client_session, address, into, transport=request_for(CLIENT))
        return into or {name: torch.from_dlpack(tensor) for name, tensor in fetched.items()}

    def assert_same(self, tensors: dict[str, Any], expected: dict[str, tuple[object, ...]]) -> None:
        found = contents(tensors)
        self.assertEqual(list(found), list(expected))
        self.assertEqual([name for name in expected if found[name] != expected[name]], [])

    def test_every_dtype_and_layout_arrives_byte_for_byte(self) -> None:
        expected = contents(odd_tensors(seed=1))
        self.assertNotEqual(contents(odd_tensors(seed=2)), expected)
        address = self.publish(odd_tensors(seed=1))
        self.assert_same(self.fetch(address, odd_tensors(seed=2)), expected)
        self.assert_same(self.fetch(address), expected)

    def test_with_a_secret(self) -> None:
        self.server_session, self.client_session = (self.open_session(secret=b"sixteen bytes or more") for _ in "ab")
        self.assert_same(self.fetch(self.publish(odd_tensors(seed=1))), contents(odd_tensors(seed=1)))

    def test_workers_made_by_fork_and_by_spawn(self) -> None:
        address = self.publish(odd_tensors(seed=1))
        for method in ("fork", "spawn"):
            with self.subTest(method):
                context: Any = multiprocessing.get_context(method)
                own_end, workers_end = context.Pipe()
                workers = [context.Process(target=fetch_in_worker, args=[address]) for _ in range(2)]
                workers.append(context.Process(target=publish_in_worker, args=[workers_end]))
                for worker in workers:
                    worker.start()
                self.assertTrue(own_end.poll(PATIENCE))
                self.assert_same(self.fetch(own_end.recv()), contents(odd_tensors(seed=3)))
                own_end.send("finished")
                for worker in workers:
                    worker.join(PATIENCE)
                self.assertEqual([worker.exitcode for worker in workers], [0, 0, 0])

    def test_a_publisher_that_loads_data_trains_and_shares_memory_during_fetches(self) -> None:
        model = make_model(seed=1)
        versions = [contents(model.state_dict())]
        address = self.publish(model.state_dict())
        has_ended = threading.Event()

        def fetch_again_and_again() -> list[int]:
            seen = []
            while not has_ended.is_set():
                seen.append(versions.index(contents(self.fetch(address))))
            return seen

        fetchers = [in_thread(fetch_again_and_again) for _ in range(2)]
        for epoch in range(3):
            for batch in torch.utils.data.DataLoader(torch.randn(8, LAYER_WIDTH), batch_size=4, num_workers=2,
                                                     multiprocessing_context="fork"):
                train(model, batch)
            if epoch == 0:
                model.share_memory()
            self.assert_same(self.fetch(address), versions[-1])
            versions.append(contents(model.state_dict()))
            self.assertFalse(versions[-1] == versions[-2])
            self.publish(model.state_dict(), address)
        has_ended.set()
        for fetcher in fetchers:
            seen = fetcher.result(PATIENCE)
            self.assertEqual(seen, sorted(seen))
            self.assertGreater(len(set(seen)), 1)

    @with_rig
    async def test_either_side_may_move_its_storage_in_the_middle_of_a_fetch(self, rig: Rig) -> None:
        source, target = make_model(seed=1), make_model(seed=2)
        expected = contents(source.state_dict())
        published = await uvrdma.tensors.publish(
            rig.server_session, f"{HOST}:0", source.state_dict(), transport=request_for(SERVER))
        fetching = asyncio.create_task(uvrdma.tensors.fetch(
            rig.client_session, published.address, target.state_dict(), transport=request_for(CLIENT)))
        while rig.client_session.counters().bytes_read < 6 * MIB:
            await asyncio.sleep(0)
        self.assertFalse(fetching.done())
        train(source, torch.randn(4, LAYER_WIDTH))
        source.share_memory()
        target.share_memory()
        await fetching
        self.assert_same(target.state_dict(), expected)
        await until(lambda: not rig.server_session.endpoints())

    def test_a_tensor_goes_wherever_a_buffer_does(self) -> None:
        client, server = self.pair()
        for dtype in DTYPES:
            exposed, target, written = (random_tensor(dtype, (300, 300), seed) for seed in range(3))
            with self.server_session.expose(exposed, uvrdma.Access.read_write) as region:
                client.read(region.key(server), into=target)
                self.assert_same({dtype: target}, contents({dtype: exposed}))
                client.write(region.key(server), written)
                client.send(written[0])
                self.assertEqual(server.recv(), contents({dtype: written[0]})[dtype][2])
                self.assert_same({dtype: exposed}, contents({dtype: written}))

    def test_what_does_not_hold_its_values_in_host_memory_is_refused_by_name(self) -> None:
        freed = torch.ones(8)[2:]
        freed.untyped_storage().resize_(0)
        numbers = torch.ones(3, dtype=torch.complex64)
        for words, tensor in {
            "meta": torch.ones(3, device="meta"), "layout": torch.eye(3).to_sparse(), "freed": freed,
            "conjugate": numbers.conj(), "resolve_neg": numbers.conj().imag,
        }.items():
            self.assertRaisesRegex(ValueError, f"'odd'.*{words}", self.publish, {"fine": numbers, "odd": tensor})
        address = self.publish({"weight": torch.ones(1, 3, dtype=torch.bfloat16).expand(2, 3)})
        with self.assertRaisesRegex(ValueError, r"'weight'.*bfloat16.*\(2, 3\).*float16.*\(3, 2\)"):
            self.fetch(address, {"weight": torch.ones(3, 2, dtype=torch.float16)})
        with self.assertRaisesRegex(TypeError, "'weight'.*expanded"):
            self.fetch(address, {"weight": torch.ones(1, 3, dtype=torch.bfloat16).expand(2, 3)})


if __name__ == "__main__":
    unittest.main()
