"""Reading tables and formulas, and the stored design. The only place that parses."""
