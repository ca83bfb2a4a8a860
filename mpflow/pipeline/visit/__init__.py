"""Every stack of one visit to one sharp image for each contrast, all on one grid."""
