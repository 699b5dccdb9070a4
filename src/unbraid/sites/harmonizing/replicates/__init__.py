"""What subjects that were measured at several sites show, beyond each site's shift."""
