"""A TCP relay from one port to another, which spoils the next transfer when a line on its input says how.

A line is `cut` or `stall SECONDS`, and then `up` or `down`. It prints a line when it has done so.
"""

import asyncio
import sys
from contextlib import suppress

faults = []


async def copy(reader, writer, direction):
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            if faults and faults[0][-1] == direction:
                kind, *seconds, _ = faults.pop()
                print(kind, flush=True)
                if kind == "cut":
                    return
                await asyncio.sleep(float(seconds[0]))
            writer.write(data)
            await writer.drain()


async def join(reader, writer):
    with suppress(OSError, asyncio.CancelledError):
        answers, requests = await asyncio.open_connection("127.0.0.1", int(sys.argv[2]))
        copies = [asyncio.create_task(copy(*ends)) for ends in ((reader, requests, "up"), (answers, writer, "down"))]
        await asyncio.wait(copies, return_when=asyncio.FIRST_COMPLETED)
        requests.close()
    writer.close()


async def main():
    await asyncio.start_server(join, "0.0.0.0", int(sys.argv[1]))
    while line := await asyncio.to_thread(sys.stdin.readline):
        faults.append(line.split())


asyncio.run(main())
