"""A small file system on a loop device, which can lose its power, die and fill up."""

import errno
import fcntl
import os
import shutil
import struct
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.checks import MeasurementError
from tests.support.namespace import require_own_mounts, why_no_own_mounts

# A small ext4 would otherwise get blocks of 1 KiB, and keep some of them for root.
MKFS = {"ext4": ["mkfs.ext4", "-q", "-b", "4096", "-m", "0"], "xfs": ["mkfs.xfs", "-q"]}
FS_IOC_SHUTDOWN, NO_LOG_FLUSH = 0x8004587D, 2
LOOP_GET_STATUS64, LOOP_INFO_BYTES = 0x4C05, 232
BLOCK_BYTES = 4096
UNMOUNT_TIMEOUT_SECS = 30


def why_unavailable(file_system: str) -> str | None:
    if os.geteuid() != 0:
        return "only root can mount a loop device"
    if missing := [tool for tool in ("losetup", MKFS[file_system][0]) if not shutil.which(tool)]:
        return f"{missing[0]} is not installed (on Debian: apt-get install mount e2fsprogs xfsprogs)"
    # In a container, the kernel may name a device that has no file there.
    if not os.access(subprocess.run(["losetup", "--find"], capture_output=True).stdout.strip(), os.W_OK):
        return "no loop device is free"
    return why_no_own_mounts()


class LoopDisk:
    """Each call that could harm another disk first checks that its target is the loop device of this disk's image."""

    def __init__(self, file_system: str, image: os.stat_result, device: Path, mount_point: Path) -> None:
        self.mount_point = mount_point
        self._file_system, self._image, self._device = file_system, image, device
        self._filler = mount_point / "filler"
        self._is_mounted = False

    def format(self) -> None:
        self._own_device_number()
        subprocess.check_call([*MKFS[self._file_system], self._device])

    def mount(self) -> None:
        require_own_mounts()
        self._own_device_number()
        subprocess.check_call(["mount", "--types", self._file_system, self._device, self.mount_point])
        self._is_mounted = True

    def unmount(self) -> None:
        # The kernel closes the files of a ring some time after its process has ended.
        deadline = time.monotonic() + UNMOUNT_TIMEOUT_SECS
        while self._is_mounted:
            tried = subprocess.run(["umount", self.mount_point], capture_output=True, text=True)
            if tried.returncode == 0:
                self._is_mounted = False
            elif time.monotonic() > deadline:
                raise MeasurementError(tried.stderr.strip())
            else:
                time.sleep(0.05)

    def shut_down(self) -> None:
        """Drops all that is not synced. Until the disk is mounted again, all I/O on it fails."""
        with self._own_root() as root:
            fcntl.ioctl(root, FS_IOC_SHUTDOWN, struct.pack("I", NO_LOG_FLUSH))

    def fill(self) -> None:
        """Takes all the space that is free now."""
        with self._own_root(), self._filler.open("ab") as filler:
            step = 1 << 26
            while step >= BLOCK_BYTES:
                try:
                    os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, step)
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
                    step //= 4

    def leave_free(self, free_bytes: int) -> None:
        """Takes the rest of the free space for good, also through power cuts."""
        with self._own_root(), (self.mount_point / "ballast").open("xb") as ballast:
            os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(self.mount_point).free - free_bytes)
            os.fsync(ballast.fileno())

    def free(self) -> None:
        self._filler.unlink()

    def _own_device_number(self) -> int:
        with self._device.open("rb", buffering=0) as device:
            backing = struct.unpack_from("QQ", fcntl.ioctl(device, LOOP_GET_STATUS64, bytes(LOOP_INFO_BYTES)))
            if backing != (self._image.st_dev, self._image.st_ino):
                raise MeasurementError(f"{self._device} is not backed by this run's image, so it is left alone")
            return os.fstat(device.fileno()).st_rdev

    @contextmanager
    def _own_root(self) -> Iterator[int]:
        root = os.open(self.mount_point, os.O_RDONLY | os.O_DIRECTORY)
        try:
            if os.fstat(root).st_dev != self._own_device_number():
                raise MeasurementError(f"{self.mount_point} is not on {self._device}, so it is left alone")
            yield root
        finally:
            os.close(root)


@contextmanager
def mounted(file_system: str, size_bytes: int, mount_point: Path) -> Iterator[LoopDisk]:
    """The image has no name and the device detaches at its last close, so not even kill -9 leaves either behind."""
    image_path = mount_point.with_suffix(".img")
    with ExitStack() as cleanup:
        mount_point.mkdir()
        cleanup.callback(mount_point.rmdir)
        image = cleanup.enter_context(image_path.open("xb"))
        try:
            image.truncate(size_bytes // BLOCK_BYTES * BLOCK_BYTES)
            device = Path(subprocess.check_output(["losetup", "--find", "--show", image_path], text=True).strip())
        finally:
            image_path.unlink()
        cleanup.enter_context(device.open("rb", buffering=0))
        # While the device is open, this only marks it to be detached.
        subprocess.check_call(["losetup", "--detach", device])
        disk = LoopDisk(file_system, os.fstat(image.fileno()), device, mount_point)
        disk.format()
        disk.mount()
        cleanup.callback(disk.unmount)
        yield disk
