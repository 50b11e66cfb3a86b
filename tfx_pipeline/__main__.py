from tfx_pipeline.cli import main

main()
