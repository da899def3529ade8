"""The `steady` reduction: a metric's level after warm-up, from as short a window as will do."""
