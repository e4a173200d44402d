import unittest

from words import count_words


class WordsTest(unittest.TestCase):
    def test_count(self) -> None:
        self.assertEqual(count_words("one two  three"), 3)
        self.assertEqual(count_words(""), 0)
