"""The facts of Caffe 1.0's wire format: for each message, its fields' numbers, names, types and defaults.

A field is `number name type`, then `=default` if it has one. A type ending in `*` is repeated, and one
ending in `**` is repeated and packed. An enum is `Name: MEMBER MEMBER ...`, numbered from 0.
"""

STORAGE = {
    "Datum": """1 channels int32, 2 height int32, 3 width int32, 4 data bytes, 5 label int32,
        6 float_data float*, 7 encoded bool =false""",
    "BlobShape": "1 dim int64**",
    "BlobProto": """1 num int32 =0, 2 channels int32 =0, 3 height int32 =0, 4 width int32 =0, 5 data float**,
        6 diff float**, 7 shape BlobShape, 8 double_data double**, 9 double_diff double**""",
    "NetParameter": "1 name string, 2 layers V1LayerParameter*, 100 layer LayerParameter*",
    "LayerParameter": "1 name string, 2 type string, 7 blobs BlobProto*",
    "V1LayerParameter": "4 name string, 6 blobs BlobProto*",
}
