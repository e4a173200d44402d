import unittest

import convert


class Convert(unittest.TestCase):
    def test_km2mi(self) -> None:
        self.assertAlmostEqual(convert.km2mi(10), 6.2137, places=3)
