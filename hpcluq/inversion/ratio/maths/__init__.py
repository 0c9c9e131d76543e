"""Clusters, kernel principal components and the density ratio. Arrays in, arrays out."""
