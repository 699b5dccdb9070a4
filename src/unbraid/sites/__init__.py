"""The statistics of sites, in NumPy: auditing, predicting, adapting and harmonising."""
