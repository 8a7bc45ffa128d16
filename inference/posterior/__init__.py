"""The infer stage: chains, integrals, their diagnostics and their export."""
