"""Files: Caffe's own formats, images, and the versioned files that this project stores."""
