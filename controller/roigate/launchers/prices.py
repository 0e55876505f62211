"""The pricing library's errors, as the controller's."""

from collections.abc import Iterator
from contextlib import contextmanager

from roigate.domain.errors import InputError, TemporaryError
from roigate_pricing import FeedError, PricingError, StalePricesError


@contextmanager
def pricing_errors() -> Iterator[None]:
    """Raise the pricing library's errors as the controller's, which carry an exit status."""
    try:
        yield
    except (FeedError, StalePricesError) as error:
        raise TemporaryError(str(error)) from error
    except PricingError as error:
        raise InputError(str(error)) from error
