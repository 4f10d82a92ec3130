"""Chen and Yuille (2014): a tree model with image dependent pairwise relations."""
