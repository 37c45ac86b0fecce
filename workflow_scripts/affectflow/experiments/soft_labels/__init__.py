"""`protocol: soft_labels`: do the raters' votes teach more? After Kim and Kim (2018)."""
