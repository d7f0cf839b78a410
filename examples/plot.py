"""Draws a chart. Run it with: sandlot run --output out examples/plot.py

On a host without matplotlib, add --install-missing.
"""

import matplotlib.pyplot as plt

plt.bar(["Adelie", "Chinstrap", "Gentoo"], [152, 68, 124])
plt.title("Penguins")
plt.show()
