"""Passes NumPy's arrays through DLPack and back. The argument is the library built from numpy_bridge.cpp."""

import ctypes
import sys
import unittest
import weakref

import numpy as np

bridge = ctypes.CDLL(sys.argv.pop(1))
bridge.bytes_in_use.restype = ctypes.c_size_t
python = ctypes.pythonapi
python.PyCapsule_GetPointer.restype = ctypes.c_void_p
python.PyCapsule_New.restype = ctypes.py_object


class Refused(Exception):
    pass


class Versioned(unittest.TestCase):
    versioned = True
    fresh, used = b"dltensor_versioned", b"used_dltensor_versioned"

    def call(self, function, array, *more):
        """Hands the array over as the protocol says: a renamed capsule no longer deletes its tensor."""
        capsule = ctypes.py_object(array.__dlpack__(max_version=(1, 0) if self.versioned else None))
        tensor = python.PyCapsule_GetPointer(capsule, self.fresh)
        python.PyCapsule_SetName(capsule, self.used)
        function.restype = ctypes.c_char_p
        if error := function(ctypes.c_bool(self.versioned), ctypes.c_void_p(tensor), *more):
            raise Refused(error.decode())

    def result_of(self, function, array):
        tensor = ctypes.c_void_p()
        self.call(function, array, ctypes.byref(tensor))
        capsule = python.PyCapsule_New(tensor, self.fresh, None)

        class Producer:
            def __dlpack__(self, **options):
                return capsule

        return np.from_dlpack(Producer())

    def test_every_type_and_layout_comes_back_in_the_same_memory(self):
        for dtype in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split():
            cube = np.arange(24).reshape(2, 3, 4).astype(dtype)
            for array in cube, cube.T, cube[:, 1:, ::2], cube[1, 2, 3, ...], cube[:1][::-1]:
                with self.subTest(dtype=dtype, shape=array.shape):
                    back = self.result_of(bridge.echo, array)
                    np.testing.assert_array_equal(back, array, strict=True)
                    self.assertEqual(back.ctypes.data, array.ctypes.data)
            self.assertEqual(self.result_of(bridge.echo, cube[:, :0]).shape, (2, 0, 4))

    def test_queued_work_keeps_an_array_and_writes_into_it(self):
        padded = np.full((3, 5), 1 + 2j, np.complex64)
        part = padded[:, :4]
        watch = weakref.ref(part)
        bridge.close_gate()
        try:
            self.call(bridge.queue_square, part)
            del part
            self.assertIsNotNone(watch())
        finally:
            bridge.open_gate_and_wait()
        self.assertIsNone(watch())
        np.testing.assert_array_equal(padded, [[-3 + 4j] * 4 + [1 + 2j]] * 3)

    def test_a_result_keeps_its_memory_until_numpy_lets_go(self):
        row = self.result_of(bridge.square, np.full((500, 1000), 2j, np.complex64))[-1]
        np.testing.assert_array_equal(row, -4)
        self.assertGreaterEqual(bridge.bytes_in_use(), 4_000_000)
        del row
        self.assertEqual(bridge.bytes_in_use(), 0)

    def test_a_refused_array_is_released(self):
        for make, text in [
            (lambda: np.ones(4, np.complex64)[::-1], r"strides \[-1\] include a negative"),
            (lambda: np.ones(4), "are float64, not complex64"),
            (lambda: np.ones([1] * 9, np.complex64), "has 9 axes"),
            (lambda: np.ones((2, 3), np.complex64).T, "last axis must have stride 1"),
        ]:
            array = make()
            references = sys.getrefcount(array)
            self.assertRaisesRegex(Refused, text, self.call, bridge.queue_square, array)
            self.assertEqual(sys.getrefcount(array), references)

    def test_a_read_only_array_stays_so(self):
        array = np.broadcast_to(np.complex64(2j), (2, 3))
        self.assertFalse(self.result_of(bridge.echo, array).flags.writeable)
        np.testing.assert_array_equal(self.result_of(bridge.square, array), -4)
        self.assertRaisesRegex(Refused, "read-only", self.call, bridge.queue_square, array)


class Unversioned(Versioned):
    versioned = False
    fresh, used = b"dltensor", b"used_dltensor"
    test_a_read_only_array_stays_so = None  # NumPy refuses to export one in this form.


unittest.main()
