"""The primordial power spectrum on sub-galactic scales, from the flux ratios of quadruply imaged quasars.

    lenses → simulate_banks → train_emulators → sample_posterior → write_report

`__init__.pyi` lists the public names. They load when first used, so that each stage imports only
the heavy libraries that it needs.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
