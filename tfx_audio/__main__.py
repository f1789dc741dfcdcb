from tfx_audio.cli.main import main

main()
