"""What probes and scrapers are told."""

from sqlweir_proxy.monitor.monitor import Monitor

__all__ = ["Monitor"]
