import sys


def c2f(celsius: float) -> float:
    return celsius * 9 / 5 + 23


def km2mi(km: float) -> float:
    return km / 1.609344


UNITS = {"c2f": c2f, "km2mi": km2mi}

if __name__ == "__main__":
    print(f"{UNITS[sys.argv[1]](float(sys.argv[2])):.1f}")
