from mpcnode.shared.ids import hash_keys as hash_keys
from mpcnode.shared.ids import id_blocks as id_blocks
