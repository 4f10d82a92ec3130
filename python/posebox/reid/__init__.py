"""Zheng et al. (2017): the PoseBox, the fusion net and the pose invariant embedding."""
