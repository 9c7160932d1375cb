hbmshim_cuda_program(beside_pool SOURCES programs/beside_pool.cu DRIVER_API)
hbmshim_cuda_program(holder SOURCES programs/holder.cu)
