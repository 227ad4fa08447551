"""Asynchronous code under a synchronous test."""

import asyncio
import threading
from contextlib import AsyncExitStack

from trimtab.kube import connect


async def hang_up():
    """A request that was cancelled leaves its connection in a TLS shutdown, which would outlast the loop."""
    for transport in list(asyncio.get_running_loop()._transports.values()):
        transport.abort()
    await asyncio.sleep(0)


class Background:
    """An event loop on a thread of its own. What was started on it is cancelled and closed at the end."""

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._clients = AsyncExitStack()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def start(self, coroutine):
        """Gives a concurrent.futures.Future."""
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def run(self, coroutine):
        return self.start(coroutine).result(90)

    def call(self, function, *args, **options):
        """Call a plain function on the loop's thread."""

        async def called():
            return function(*args, **options)

        return self.run(called())

    def collect(self, iterator):
        async def collected():
            return [item async for item in iterator]

        return self.run(collected())

    def connect(self, kubeconfig, context=None):
        return self.run(self._clients.enter_async_context(connect(kubeconfig, context)))

    async def _close(self):
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._clients.aclose()
        await hang_up()
        await self._loop.shutdown_asyncgens()
        await self._loop.shutdown_default_executor()
