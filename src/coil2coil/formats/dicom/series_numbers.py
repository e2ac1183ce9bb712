"""The number of a derived series, by which users find it and converters name their files.

It is one digit for the product, then the source's number padded with zeros. It must follow from the source alone,
since a node sees one series at a time, and must be the number of no other series in the study.
"""

from pydicom.dataset import Dataset

from coil2coil.formats.dicom.reading import first_integer
from coil2coil.series.series import Product

FIRST_DIGITS = {Product.DENOISED: 5, Product.RESIDUAL: 6, Product.NOISE: 7}
MAX_SOURCE_DIGITS = 8  # the result must fit a signed 32-bit integer
SHORT_WIDTH, LONG_WIDTH = 4, 5
"""The digits to which the source's number is padded."""
FIRST_THOUSANDS_NUMBER = 1000
"""From this number on, a series may come from a scanner that counts in thousands."""
PHILIPS_LATE_NUMBERS, PHILIPS_LATE_OFFSET = range(10_000, 29_000), 70_000
"""Philips numbers its n-th scan from 100·n. These are its 100th to 289th, which are moved to 80000 and on."""


def derived_number(source: Dataset, product: Product) -> int:
    """Return the SeriesNumber of a derived series: 50007 for the denoised series 7, and 503000 for series 3000.

    Canon and Siemens XA count series in thousands, so their 53rd would be 53000, and their numbers are padded to five
    digits. Philips' are padded to four, since dcm2niix splits a Philips diffusion series numbered above 99999;
    for that reason the images of its 100th to 289th scans take the numbers from 80000, which no product uses.
    """
    number = abs(first_integer(source.get("SeriesNumber")) or 0) % 10**MAX_SOURCE_DIGITS
    is_philips = "PHILIPS" in str(source.get("Manufacturer")).upper()
    if is_philips and product is Product.DENOISED and number in PHILIPS_LATE_NUMBERS:
        return number + PHILIPS_LATE_OFFSET
    width = SHORT_WIDTH if number < FIRST_THOUSANDS_NUMBER or is_philips else LONG_WIDTH
    return int(f"{FIRST_DIGITS[product]}{number:0{width}}")
