"""Interpretation of tables of numbers: their cells, titles, axes and the meaning of their rows.

`cell_grid` splits text into typed cells. `complex_matrix` extracts an echo from those, and
`numeric_table` extracts titled columns, which `sample_rows` reads as one sample per row and
`point_rows` as one point per row.
"""
