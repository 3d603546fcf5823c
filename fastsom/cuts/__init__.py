"""Clusters of a map's nodes: the least normalised cut of the graph of rows that nodes share."""
