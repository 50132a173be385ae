"""The paper's grid and claims; tables, plots and pages."""
